"""Walks a graph, and collects the ONNX nodes that its primitives' forms ask for."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from sparkdl import graph
from sparkdl.graph import Array, DType, Node, Primitive, Size, Sizes
from sparkdl.interop import metadata
from sparkdl.interop.elements import ELEMENTS
from sparkdl.model import centres
from sparkdl.model.state import State
from sparkdl.primitives.int8 import NO_EXPORT

OPSET = 22  # the first whose poolings drop, as ours do, a window that starts in the padding
RANDOM_OPSET = 21  # the last in which ONNX Runtime draws random numbers
IR_VERSION = 10

Form = Callable[..., "Value | Sequence[Value]"]
F = TypeVar("F", bound=Form)

FORMS: dict[type[Primitive], Form] = {}


def writes(kind: type[Primitive]) -> Callable[[F], F]:
    """Marks `form(out, primitive, *operands)`, which returns the primitive's outputs."""

    def register(form: F) -> F:
        FORMS[kind] = form
        return form

    return register


class Value(str):
    """An ONNX value's name. A form's operands also have the `source` that they stand for."""

    source: graph.Value

    @property
    def shape(self) -> Sizes:
        return self.source.shape

    @property
    def dtype(self) -> DType:
        return self.source.dtype


class Writer:
    """`result` is the first result of the node that is being written."""

    result: graph.Value

    def __init__(self, state: State) -> None:
        self.nodes: list[NodeProto] = []
        self._arrays = state.arrays()
        self._sources = state.graph.values()
        self._values: dict[graph.Value, Value] = {}
        self._first_input = self._sources[state.graph.inputs[0].name]
        self._a_row = state.graph.sizes([(1, *each.shape) for each in state.graph.inputs])
        self._path = ""

    def op(self, kind: str, *inputs: str | None, **attributes: Any) -> Value:
        return self.several(1, kind, *inputs, **attributes)[0]

    def several(self, count: int, kind: str, *inputs: str | None, **attributes: Any) -> list[Value]:
        name = f"{self._path}/{kind}_{len(self.nodes)}"
        outputs = [Value(f"{name}:{i}") for i in range(count)]
        given = [each or "" for each in inputs]
        while given and not given[-1]:
            given.pop()
        self.nodes.append(helper.make_node(kind, given, outputs, name, **attributes))
        return outputs

    def constant(self, values: ArrayLike, dtype: DTypeLike = np.float32) -> Value:
        """A node, not an initializer, so that it stays fixed when the file is imported."""
        return self.op("Constant", value=numpy_helper.from_array(np.asarray(values, dtype)))

    def integers(self, *values: int) -> Value:
        return self.constant(values, np.int64)

    def sizes(self, shape: Sizes) -> Value:
        """A shape that may name the batch size."""
        parts = [self._size(n) if isinstance(n, Size) else self.integers(n) for n in shape]
        named = any(isinstance(n, Size) for n in shape)
        return self.op("Concat", *parts, axis=0) if named else self.integers(*shape)

    def cast(self, x: Value, dtype: DType) -> Value:
        return self.op("Cast", x, to=ELEMENTS[dtype])

    def array(self, parameter: Value) -> Array:
        return self._arrays[parameter]

    def written(self, source: graph.Value) -> Value:
        return self._values[source]

    def define(self, ours: str, name: str) -> Value:
        value = self._values[self._sources[ours]] = Value(name)
        value.source = self._sources[ours]
        return value

    def add(self, node: Node) -> None:
        """A form leaves out the results that only a derivative reads."""
        self._path, self.result = node.path, self._sources[node.outputs[0]]
        operands = [each and self.written(each) for each in self.result.operands]
        results = FORMS[type(node.primitive)](self, node.primitive, *operands)
        results = [results] if isinstance(results, str) else results
        for ours, name in zip(node.outputs, results, strict=False):
            self.define(ours, name)

    def output(self, ours: str, name: str) -> Value:
        value = self.written(self._sources[ours])
        self.nodes.append(helper.make_node("Identity", [value], [name], name))
        return self.define(ours, name)

    def _size(self, size: Size) -> Value:
        rows = self.op("Shape", self.written(self._first_input), end=1)
        factor = size.at(self._a_row)
        return rows if factor == 1 else self.op("Mul", rows, self.integers(factor))


def proto_of(state: State) -> ModelProto:
    graph, out = state.graph, Writer(state)
    nodes = graph.in_mode(training=False).nodes
    if graph.quantized:
        raise ValueError(NO_EXPORT)
    if lacking := [node.layer for node in nodes if type(node.primitive) not in FORMS]:
        raise ValueError(f"expected built-in layers, got {', '.join(lacking)}, unknown to ONNX")
    if len({graph.inputs[i].shape for i in graph.packed_inputs()}) > 1:
        raise ValueError("expected packed inputs of one length, since ONNX gets them padded")
    taken = {out.define(each.name, each.name) for each in graph.parameters}
    inputs = [
        out.define(each.name, name)
        for each, name in zip(graph.inputs, _names("input", graph.inputs, taken), strict=True)
    ]
    centred = centres.broadcasting(state.description)
    for i, centre in centred.items():
        rest = out.op("Sub", inputs[i], out.constant(centre, np.float64))
        out.define(graph.inputs[i].name, out.cast(rest, "float"))
    for node in nodes:
        out.add(node)
    outputs = list(map(out.output, graph.outputs, _names("output", graph.outputs, taken)))
    kept = _needed(out.nodes, outputs)
    draws = any(node.op_type == "RandomUniformLike" for node in kept)
    model = helper.make_model(
        helper.make_graph(kept, "model", _declared(inputs), _declared(outputs)),
        opset_imports=[helper.make_opsetid("", RANDOM_OPSET if draws else OPSET)],
        ir_version=IR_VERSION,
    )
    for i in centred:
        model.graph.input[i].type.tensor_type.elem_type = TensorProto.DOUBLE
    used = {name for node in kept for name in node.input}
    for name, array in state.arrays().items():
        if name in used:
            model.graph.initializer.add(
                name=name,
                dims=array.shape,
                data_type=TensorProto.FLOAT,
                raw_data=array.astype("<f4", copy=False).tobytes(),
            )
    metadata.attach(model, state.description)
    return model


def _needed(nodes: Sequence[NodeProto], outputs: Sequence[str]) -> list[NodeProto]:
    """Without the nodes that a later form looked through."""
    wanted, kept = set(outputs), []
    for node in reversed(nodes):
        if wanted.intersection(node.output):
            wanted.update(node.input)
            kept.append(node)
    return kept[::-1]


def _names(stem: str, values: Sequence[object], taken: set[Value]) -> list[str]:
    names = [f"{stem}{i}" for i in range(len(values))] if len(values) > 1 else [stem]
    return _names(f"{stem}_", values, taken) if taken.intersection(names) else names


def _declared(values: Sequence[Value]) -> list[ValueInfoProto]:
    return [
        helper.make_tensor_value_info(value, ELEMENTS[value.dtype], ["batch", *value.shape[1:]])
        for value in values
    ]
