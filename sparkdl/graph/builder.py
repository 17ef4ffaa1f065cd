"""Growing a graph node by node, with every value's type known as it is made."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from sparkdl.graph.primitive import Node, Primitive
from sparkdl.graph.types import DType, Sizes, Type, least

MOST_AXES = 7  # one fewer than the kernels take, for the primitives that add one
MOST_ELEMENTS = 2**40

_active: ContextVar["Builder | None"] = ContextVar("builder", default=None)


class LayerError(ValueError):
    """An error that already names its layer."""


@dataclass(slots=True, eq=False, repr=False)
class Value(Type):
    """A result of `node` on `operands`, or else given from outside. A gradient is wanted for it if
    it is `tracked`."""

    name: str
    builder: "Builder"
    node: Node | None = None
    operands: Sequence["Value | None"] = ()
    tracked: bool = False

    @property
    def primitive(self) -> Primitive | None:
        return self.node.primitive if self.node else None

    def operand(self, index: int = 0) -> "Value":
        operand = self.operands[index]
        assert operand is not None
        return operand


class Builder:
    """`layer` is the path and the kind of the layer on whose behalf nodes are being added. With
    `sizes`, the names in the graphs that it replays stand for those numbers."""

    rows_may_meet = True

    def __init__(self, sizes: Mapping[str, int] | None = None, precision: str = "float32") -> None:
        self._sizes = sizes
        self.precision = precision  # of floats
        self.nodes: list[Node] = []
        self.values: dict[str, Value] = {}
        self.layer = ("", "")
        self._adopted: dict[Value, Value] = {}

    @staticmethod
    def current() -> "Builder":
        """Outside any trace, each operation gets a builder of its own. See `own`."""
        return _active.get() or Builder()

    @contextmanager
    def active(self) -> Iterator[None]:
        token = _active.set(self)
        try:
            yield
        finally:
            _active.reset(token)

    def given(self, name: str, dtype: DType, shape: Sizes, tracked: bool = False) -> Value:
        _check_extent(shape)
        value = self.values[name] = Value(dtype, shape, name, self, tracked=tracked)
        return value

    def add(self, primitive: Primitive, operands: Sequence[Value | None]) -> list[Value]:
        types = self.infer(primitive, operands)
        count = len(self.nodes)
        names = tuple([f"%{count}.{i}" for i in range(len(types))])
        inputs = tuple([each.name if each else None for each in operands])
        node = Node(primitive, inputs, names, *self.layer)
        self.nodes.append(node)
        tracked = any(each.tracked for each in operands if each)
        results = []
        for name, each in zip(names, types, strict=True):
            follows = tracked and each.dtype == "float"
            self.values[name] = Value(each.dtype, each.shape, name, self, node, operands, follows)
            results.append(self.values[name])
        return results

    def replay(self, nodes: Sequence[Node], values: dict[str, Value]) -> None:
        """Add another graph's nodes. `values` has ours for its names, and gets the new ones."""
        for node in nodes:
            self.layer = node.path, node.kind
            operands = [None if name is None else values[name] for name in node.inputs]
            primitive = node.primitive.sized(self._sizes) if self._sizes else node.primitive
            values.update(zip(node.outputs, self.add(primitive, operands), strict=False))

    def own(self, value: Value) -> Value:
        """A value that was computed from constants alone, as in a module's `__init__`, is computed
        here again."""
        if value.builder is self:
            return value
        if value not in self._adopted:
            if value.node is None:
                raise ValueError(
                    "expected a tensor of this network, got one kept from another trace"
                )
            results = self.add(value.node.primitive, [x and self.own(x) for x in value.operands])
            self._adopted[value] = results[value.node.outputs.index(value.name)]
        return self._adopted[value]

    def infer(self, primitive: Primitive, operands: Sequence[Value | None]) -> Sequence[Type]:
        try:
            for i, operand in enumerate(() if primitive.any_dtype else operands):
                wanted = "int64" if i in primitive.indices else "float"
                if operand and operand.dtype != wanted:
                    raise ValueError(f"expected operand {i} to be {wanted}, got {operand.dtype}")
            inferred = primitive.infer(*operands)
            types = [inferred] if isinstance(inferred, Type) else inferred
            _check_extent(types[0].shape)
        except ValueError as error:
            path, kind = self.layer
            if not kind:
                raise
            given = "".join(f" (input shape {each.shape[1:]})" for each in operands[:1] if each)
            raise LayerError(f"{path or 'network'} ({kind}): {error}{given}") from error.__cause__
        return types


def _check_extent(shape: Sizes) -> None:
    count = 1
    for size in shape:
        count *= max(size if type(size) is int else least(size), 0)
    if len(shape) > MOST_AXES or not 0 < count <= MOST_ELEMENTS:
        raise ValueError(
            f"expected an array of at most {MOST_AXES} axes and 1 to 2**40 elements, "
            f"got shape {shape}"
        )
