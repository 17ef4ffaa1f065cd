"""A traced network. It holds no batch or image size but the inputs' own, and no weights."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from sparkdl import _checks
from sparkdl.graph.builder import Builder, Value
from sparkdl.graph.primitive import Node, needed
from sparkdl.graph.types import BATCH, DType, Size, Sizes
from sparkdl.graph.view import Shape


@dataclass(frozen=True)
class Input:
    name: str
    shape: Shape  # of one row
    integer: bool = False
    fixed: bool = False  # the graph holds its sizes, and so takes rows of no other shape

    @property
    def dtype(self) -> DType:
        return "int64" if self.integer else "float"


@dataclass(frozen=True)
class Distribution:
    """Uniform from `a` to `b`; normal with mean `a` and deviation `b`; the constant `a`; a random
    orthogonal matrix times `a`; a bilinear upsampling filter; or values given from outside."""

    kind: Literal["uniform", "normal", "constant", "orthogonal", "bilinear", "given"]
    a: float = 0.0
    b: float = 0.0
    zero_row: int | None = None

    def suits(self, shape: Shape) -> bool:
        rows = range(shape[0] if shape else 0)
        axes = {"orthogonal": 2, "bilinear": 3}.get(self.kind, 0)
        return len(shape) >= axes and (self.zero_row is None or self.zero_row in rows)


@dataclass(frozen=True)
class Parameter:
    """An array of the model's state. A `statistic` is measured, and has no gradient."""

    name: str
    shape: Shape
    init: Distribution
    statistic: bool = False
    frozen: bool = False
    l1: float = 0.0
    l2: float = 0.0
    scale: float = 1.0
    sparse: bool = False
    aliases: tuple[str, ...] = ()  # a shared layer's other names
    other_shape: Shape | None = None  # also accepted on load
    dtype: Literal["float", "int8"] = field(default="float", metadata={"omit_default": True})

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def trainable(self) -> bool:
        return not (self.statistic or self.frozen or self.dtype == "int8")

    def lies_under(self, path: str) -> bool:
        names = (self.name, *self.aliases)
        return not path or any(f"{name}.".startswith(f"{path}.") for name in names)


@dataclass(frozen=True)
class Graph:
    """`nodes` are in an order in which they can run. `training_outputs` take the place of `outputs`
    in training, for a network that asks which mode it is in."""

    inputs: tuple[Input, ...]
    parameters: tuple[Parameter, ...]
    nodes: tuple[Node, ...]
    outputs: tuple[str, ...]
    returns_tuple: bool = False
    training_outputs: tuple[str, ...] | None = None

    @property
    def quantized(self) -> bool:
        return any(each.dtype == "int8" for each in self.parameters)

    def validate(self) -> None:
        """Check what tracing gives by itself, for a graph that came from a file."""
        names = [each.name for each in self.inputs] + [each.name for each in self.parameters]
        names += [name for node in self.nodes for name in node.outputs]
        if len(set(names)) != len(names) or not (self.inputs and self.outputs):
            raise ValueError("expected a graph with inputs, outputs and no name used twice")
        for shape in [*(x.shape for x in self.inputs), *(each.shape for each in self.parameters)]:
            _checks.sizes("shape", shape)
        for each in self.parameters:
            if not each.init.suits(each.shape):
                raise ValueError(f"{each.name}: expected initial values that suit {each.shape}")
        read = {*self.outputs, *(self.training_outputs or ())}
        read.update(name for node in self.nodes for name in node.inputs if name)
        for node in self.nodes:
            if not (node.outputs and read.isdisjoint(node.outputs[node.primitive.visible :])):
                raise ValueError(f"{node.layer}: expected results, and no use of its inner ones")
        if not self._packed() <= {each.name for each in self.inputs}:
            raise ValueError("expected a graph that packs nothing but its inputs")
        values = self.values()
        types = [
            [(values[name].dtype, values[name].shape) for name in outputs]
            for outputs in (self.outputs, self.training_outputs or self.outputs)
        ]
        if any(shape[:1] != (BATCH,) for _, shape in types[0]):
            raise ValueError("expected every output to have the batch on its first axis")
        if types[0] != types[1]:
            raise ValueError("expected outputs of the same types in training as in inference")

    def with_frozen(self, paths: Sequence[str], frozen: bool) -> "Graph":
        for path in paths:
            known = isinstance(path, str) and any(p.lies_under(path) for p in self.parameters)
            if not known and path != "":
                hint = _checks.nearest(path, [parameter.name for parameter in self.parameters])
                raise ValueError(
                    f"expected the path of a layer with parameters, got {path!r}{hint}"
                )
        parameters = tuple(
            replace(each, frozen=frozen) if any(map(each.lies_under, paths)) else each
            for each in self.parameters
        )
        return replace(self, parameters=parameters)

    def ending_at(self, *outputs: str) -> "Graph":
        """The part that computes these values, with the same inputs and parameters."""
        nodes = tuple(needed(self.nodes, outputs))
        return replace(self, nodes=nodes, outputs=outputs, training_outputs=None)

    def in_mode(self, training: bool) -> "Graph":
        """The part that runs in training, or in inference."""
        return self.ending_at(*((training and self.training_outputs) or self.outputs))

    def sources(self, value: str) -> set[str]:
        """The values that are moved into `value` with no arithmetic, itself included."""
        found = {value}
        for node in reversed(self.nodes):
            if node.primitive.only_moves and found.intersection(node.outputs):
                found.update(node.reads)
        return found

    def _packed(self) -> set[str | None]:
        return {x for n in self.nodes for i, x in enumerate(n.inputs) if i in n.primitive.packs}

    def packed_inputs(self) -> list[int]:
        packed = self._packed()
        return [i for i, each in enumerate(self.inputs) if each.name in packed]

    def sizes(self, shapes: Sequence[Shape], tokens: int | None = None) -> dict[str, int]:
        """The named sizes for inputs of these shapes. Without `tokens`, packed rows are full."""
        full = max((math.prod(shapes[i]) for i in self.packed_inputs()), default=1)
        return {"batch": max((shape[0] for shape in shapes), default=1), "tokens": tokens or full}

    def values(self, rows: int | Size = BATCH) -> dict[str, Value]:
        """Every value with its type, under this graph's names."""
        shapes: list[Sizes] = [(rows, *x.shape) for x in self.inputs]
        builder = Builder(None if isinstance(rows, Size) else self.sizes(shapes))
        values = {x.name: builder.given(x.name, x.dtype, (rows, *x.shape)) for x in self.inputs}
        values |= {p.name: builder.given(p.name, p.dtype, p.shape) for p in self.parameters}
        builder.replay(self.nodes, values)
        return values

    def shapes(self, rows: int) -> dict[str, Shape]:
        """The shape of every value, for a batch of `rows`."""
        return {name: value.shape for name, value in self.values(rows).items()}
