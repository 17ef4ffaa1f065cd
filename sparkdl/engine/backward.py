"""Backward as more nodes of the same graph."""

from collections.abc import Collection, Iterable, Sequence

from sparkdl.engine.derivatives import rule_for
from sparkdl.graph import Builder, Shape, Value
from sparkdl.graph.primitive import needed
from sparkdl.language import Tensor, apply
from sparkdl.primitives.embedding import TableGradient, TouchedRows
from sparkdl.primitives.movement import Unslice


class Gradients:
    """Adds the nodes that take `seeds`, which are pairs of a value and its gradient, back to all
    tracked values. The gradient of a `sparse` table is never made whole."""

    def __init__(
        self, builder: Builder, seeds: Iterable[tuple[Value, Value]], sparse: Collection[str] = ()
    ) -> None:
        self._builder = builder
        self._sums: dict[str, Tensor] = {}
        self._slices: dict[str, _Slices] = {}
        self._lookups: dict[str, list[Value]] = {name: [] for name in sparse}
        pairs = list(seeds)
        with builder.active():
            forward = needed(builder.nodes, [value.name for value, _ in pairs])
            for value, seed in pairs:
                self._add(value, Tensor(seed))
            for node in reversed(forward):
                arriving = [self._take(name) for name in node.outputs]
                if all(each is None for each in arriving):
                    continue
                builder.layer = node.path, node.kind
                results = [builder.values[name] for name in node.outputs]
                operands = results[0].operands
                given = [x and Tensor(x) for x in operands]
                rule = rule_for(node.primitive)
                found = rule(node.primitive, arriving, [*map(Tensor, results)], *given)
                for operand, gradient in zip(operands, found, strict=False):
                    if operand and gradient is not None:
                        self._add(operand, gradient)

    def of(self, value: Value) -> Value | None:
        """Of a value that was given from outside, once. None stands for zeros."""
        with self._builder.active():
            found = self._take(value.name)
            return None if found is None else found._value()

    def touched_rows(self, table: Value) -> list[Value]:
        parts = self._lookups[table.name]
        lookups = tuple(x.primitive.lookup for x in parts if isinstance(x.primitive, TableGradient))
        operands = [operand for part in parts for operand in part.operands]
        return self._builder.add(TouchedRows(lookups, table.shape), operands)

    def _add(self, value: Value, gradient: Tensor) -> None:
        if not value.tracked:
            return
        name, gradient = value.name, _summed_to(gradient, value.shape)
        part = gradient._value(self._builder)
        if name in self._lookups:
            self._lookups[name].append(part)
        elif not (
            isinstance(part.primitive, Unslice)
            and self._slices.setdefault(name, _Slices(part.primitive)).take_in(part)
        ):
            self._sums[name] = self._sums[name] + gradient if name in self._sums else gradient

    def _take(self, name: str) -> Tensor | None:
        total = self._sums.pop(name, None)
        if name not in self._slices:
            return total
        joined = self._slices.pop(name).joined()
        return joined if total is None else total + joined


class _Slices:
    """The gradients of one value's slices that do not overlap. They are put in one array, since an
    array of zeros for each would cost the square of their number."""

    def __init__(self, first: Unslice) -> None:
        self._axis, self._size = first.axis, first.size
        self._places: list[range] = []
        self._parts: list[Tensor] = []
        self._filled: set[int] = set()

    def take_in(self, part: Value) -> bool:
        assert isinstance(part.primitive, Unslice)
        places = part.primitive.places
        if part.primitive.axis != self._axis or not all(map(self._filled.isdisjoint, places)):
            return False
        self._filled.update(*places)
        self._places += places
        self._parts += [Tensor(x) for x in part.operands if x]
        return True

    def joined(self) -> Tensor:
        return apply(Unslice(self._axis, self._size, tuple(self._places)), *self._parts)


def _summed_to(gradient: Tensor, shape: Shape) -> Tensor:
    """Over the axes along which a value of `shape` was broadcast."""
    if gradient.shape == shape:
        return gradient
    padded: Sequence[int] = (*[1] * (gradient.ndim - len(shape)), *shape)
    axes = [axis for axis, size in enumerate(padded) if size == 1]
    return gradient.sum(axes, keepdim=True).reshape(shape)
