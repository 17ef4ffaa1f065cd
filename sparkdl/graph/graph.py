"""A traced network. It holds no batch or image size but the inputs' own, and no weights."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from sparkdl import _checks
from sparkdl.graph.emitter import Emitter
from sparkdl.graph.primitive import Backward, Primitive
from sparkdl.graph.view import Shape, View


@dataclass(frozen=True)
class Input:
    name: str
    shape: Shape  # of one row
    integer: bool = False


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

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def trainable(self) -> bool:
        return not (self.statistic or self.frozen)

    def lies_under(self, path: str) -> bool:
        names = (self.name, *self.aliases)
        return not path or any(f"{name}.".startswith(f"{path}.") for name in names)


@dataclass(frozen=True)
class Node:
    """`inputs` and `outputs` name values. `path` and `kind` say which layer it came from."""

    primitive: Primitive
    inputs: tuple[str | None, ...]
    outputs: tuple[str, ...]
    path: str
    kind: str

    @property
    def layer(self) -> str:
        return f"{self.path or 'network'} ({self.kind})"

    def lower(self, emit: Emitter, values: Mapping[str, View]) -> tuple[list[View], Backward]:
        primitive = self.primitive
        operands = [None if name is None else values[name] for name in self.inputs]
        present = [operand for operand in operands if operand is not None]
        emit.layer = self.layer
        if not (primitive.only_moves and len({operand.dtype for operand in present}) == 1):
            operands = [
                operand and emit.cast(operand, np.int64 if i in primitive.integers else emit.dtype)
                for i, operand in enumerate(operands)
            ]
        with blamed_on(self.layer, [operand.shape[1:] for operand in present[:1]]):
            outputs, backward = primitive.lower(emit, *operands)
        tracked = any(operand is not None and operand.tracked for operand in operands)
        outputs = [outputs] if isinstance(outputs, View) else outputs
        return [replace(output, tracked=tracked) for output in outputs], backward


@contextmanager
def blamed_on(layer: str, shapes: Sequence[Shape]) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        given = "".join(f" (input shape {shape})" for shape in shapes)
        raise ValueError(f"{layer}: {error}{given}") from error.__cause__


@dataclass(frozen=True)
class Graph:
    """`nodes` are in an order in which they can run."""

    inputs: tuple[Input, ...]
    parameters: tuple[Parameter, ...]
    nodes: tuple[Node, ...]
    outputs: tuple[str, ...]
    returns_tuple: bool = False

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
        for rows in (2, 3):
            shapes = self.shapes(rows)
            if any(shapes[name][:1] != (rows,) for name in self.outputs):
                raise ValueError("expected every output to have the batch on its first axis")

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
        needed: set[str | None] = set(outputs)
        nodes = []
        for node in reversed(self.nodes):
            if needed.intersection(node.outputs):
                nodes.append(node)
                needed.update(node.inputs)
        return replace(self, nodes=tuple(reversed(nodes)), outputs=outputs)

    def sources(self, value: str) -> set[str]:
        """The values that are moved into `value` with no arithmetic, itself included."""
        found = {value}
        for node in reversed(self.nodes):
            if node.primitive.only_moves and found.intersection(node.outputs):
                found.update(filter(None, node.inputs))
        return found

    def index_sources(self) -> set[str]:
        """The values that are used as indices into a table, and so must never be floats."""
        used = [node.inputs[i] for node in self.nodes for i in node.primitive.indices]
        return {source for value in used if value for source in self.sources(value)}

    def shapes(self, rows: int) -> dict[str, Shape]:
        """The shape of every value, for a batch of `rows`."""
        emit = Emitter(np.float64, training=False)
        values = {each.name: emit.new((rows, *each.shape)) for each in self.inputs}
        values |= {each.name: emit.new(each.shape) for each in self.parameters}
        for node in self.nodes:
            values.update(zip(node.outputs, node.lower(emit, values)[0], strict=True))
        return {name: view.shape for name, view in values.items()}
