"""Reading the graphs of format 1, whose operations were whole layers and whose values had no dtype.

Each of those operations is traced again in today's language. The others are spelled as they were.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from sparkdl.graph import BATCH, Builder, Graph, Node, Primitive, axis_of
from sparkdl.graph.codec import decode, encode
from sparkdl.language import Tensor, apply, apply_all, as_tensor
from sparkdl.language.products import linear
from sparkdl.language.tensor import promoted
from sparkdl.nn import activations
from sparkdl.nn.tables import OPERATORS
from sparkdl.primitives.movement import Expand, Permute

Operation = Callable[..., Tensor | Sequence[Tensor]]


@dataclass(frozen=True)
class Activation:
    function: Literal["relu", "leaky_relu", "relu6", "sigmoid", "tanh", "silu", "gelu", "gelu_tanh"]
    slope: float = 0.0

    def __call__(self, x: Tensor) -> Tensor:
        match self.function:
            case "leaky_relu":
                return activations.leaky_relu(x, self.slope)
            case "gelu_tanh":
                return activations.gelu(x, "tanh")
            case "relu6" | "silu" | "gelu":
                return getattr(activations, self.function)(x)  # type: ignore[no-any-return]
        return getattr(x, self.function)()  # type: ignore[no-any-return]


@dataclass(frozen=True)
class _Binary:
    operator: Literal["add", "sub", "mul", "div", "max", "min"]

    def __call__(self, a: Tensor, b: Tensor) -> Tensor:
        return OPERATORS[self.operator](a, b)


@dataclass(frozen=True)
class _Broadcast:
    def __call__(self, a: Tensor, b: Tensor) -> Sequence[Tensor]:
        return apply(Expand(()), a, b), apply(Expand(()), b, a)


@dataclass(frozen=True)
class _Sum:
    axes: tuple[int, ...]
    keep: bool
    mean: bool

    def __call__(self, x: Tensor) -> Tensor:
        return (x.mean if self.mean else x.sum)(self.axes, self.keep) if self.axes else x


@dataclass(frozen=True)
class _Linear:
    def __call__(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        return linear(x, weight, bias)


@dataclass(frozen=True)
class _Matches:
    value: int

    def __call__(self, ids: Tensor) -> Tensor:
        return as_tensor(ids == self.value, "float")


_GONE: dict[str, type[Operation]] = {
    "activation": Activation,
    "binary": _Binary,
    "broadcast": _Broadcast,
    "sum": _Sum,
    "linear": _Linear,
    "matches": _Matches,
}


def migrated(saved: Any) -> Any:
    """The JSON of a graph of format 1, as that of today's."""
    graph = decode(Graph, saved | {"nodes": []}, "model.graph")
    builder = Builder()
    given = [builder.given(x.name, x.dtype, (BATCH, *x.shape)) for x in graph.inputs]
    given += [builder.given(each.name, "float", each.shape) for each in graph.parameters]
    tensors = {value.name: Tensor(value) for value in given}
    with builder.active():
        for i, data in enumerate(saved["nodes"]):
            where = f"model.graph.nodes[{i}]"
            node = decode(Node, data | {"primitive": {"op": "detach"}}, where)
            if not tensors.keys().isdisjoint(node.outputs):
                raise ValueError("expected a graph with no name used twice")
            builder.layer = node.path, node.kind
            operands = [None if name is None else tensors[name] for name in node.inputs]
            results = _traced(dict(data["primitive"]), operands, f"{where}.primitive")
            tensors.update(zip(node.outputs, results, strict=False))
        outputs = tuple(tensors[name]._value().name for name in graph.outputs)
    return encode(replace(graph, nodes=tuple(builder.nodes), outputs=outputs))


def _traced(fields: dict[str, Any], operands: Sequence[Any], where: str) -> Sequence[Tensor]:
    """An operation took its ids as integers and all else as floats, but one that only moves values
    of one dtype kept that."""
    if kind := _GONE.get(fields["op"]):
        del fields["op"]
        results = decode(kind, fields, where)(*_cast(operands, (0,) * (kind is _Matches)))
        return [results] if isinstance(results, Tensor) else results
    primitive = decode(Primitive, fields, where)
    if isinstance(primitive, Permute):
        primitive = Permute(tuple(axis_of(axis, operands[0].ndim) for axis in primitive.order))
    moved = primitive.only_moves
    return apply_all(
        primitive, *(promoted(*operands) if moved else _cast(operands, primitive.indices))
    )


def _cast(operands: Sequence[Tensor | None], ids: Sequence[int]) -> list[Tensor | None]:
    return [
        None if x is None else as_tensor(x, "int64" if i in ids else "float")
        for i, x in enumerate(operands)
    ]
