"""Walks a graph, and collects the ONNX nodes that its primitives' forms ask for."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from sparkdl.graph import Array, Node, Primitive, Shape
from sparkdl.interop import metadata
from sparkdl.model import centres
from sparkdl.model.state import State

OPSET = 22  # the first whose poolings drop, as ours do, a window that starts in the padding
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
    """An ONNX value's name. A form's operands also have their `shape`, for a batch of one."""

    shape: Shape = ()
    integer: bool = False


class Writer:
    def __init__(self, state: State) -> None:
        self.nodes: list[NodeProto] = []
        self._arrays = state.arrays()
        self._shapes = state.graph.shapes(rows=1)
        self._values: dict[str, Value] = {}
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

    def array(self, parameter: Value) -> Array:
        return self._arrays[parameter]

    def define(self, ours: str, name: str, integer: bool = False) -> Value:
        value = self._values[ours] = Value(name)
        value.shape, value.integer = self._shapes[ours], integer
        return value

    def add(self, node: Node) -> None:
        """Operands are cast as `Node.lower` casts them."""
        primitive, self._path = node.primitive, node.path
        moves_integers = primitive.only_moves and all(
            self._values[name].integer for name in node.inputs if name
        )
        operands = [
            name and self._cast(self._values[name], moves_integers or i in primitive.integers)
            for i, name in enumerate(node.inputs)
        ]
        results = FORMS[type(primitive)](self, primitive, *operands)
        results = [results] if isinstance(results, str) else results
        for ours, name in zip(node.outputs, results, strict=True):
            self.define(ours, name, moves_integers)

    def output(self, ours: str, name: str) -> Value:
        value = self._values[ours]
        self.nodes.append(helper.make_node("Identity", [value], [name], name))
        return _renamed(value, name, value.integer)

    def _cast(self, value: Value, integer: bool) -> Value:
        if value.integer == integer:
            return value
        return _renamed(value, self.op("Cast", value, to=_element(integer)), integer)


def proto_of(state: State) -> ModelProto:
    graph, out = state.graph, Writer(state)
    nodes = graph.ending_at(*graph.outputs).nodes
    if lacking := [node.layer for node in nodes if type(node.primitive) not in FORMS]:
        raise ValueError(f"expected built-in layers, got {', '.join(lacking)}, unknown to ONNX")
    taken = {out.define(each.name, each.name) for each in graph.parameters}
    inputs = [
        out.define(each.name, name, each.integer)
        for each, name in zip(graph.inputs, _names("input", graph.inputs, taken), strict=True)
    ]
    centred = centres.broadcasting(state.description)
    for i, centre in centred.items():
        rest = out.op("Sub", inputs[i], out.constant(centre, np.float64))
        out.define(graph.inputs[i].name, out.op("Cast", rest, to=TensorProto.FLOAT))
    for node in nodes:
        out.add(node)
    outputs = list(map(out.output, graph.outputs, _names("output", graph.outputs, taken)))
    model = helper.make_model(
        helper.make_graph(out.nodes, "model", _declared(inputs), _declared(outputs)),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
    )
    for i in centred:
        model.graph.input[i].type.tensor_type.elem_type = TensorProto.DOUBLE
    used = {name for node in out.nodes for name in node.input}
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


def _renamed(value: Value, name: str, integer: bool) -> Value:
    result = Value(name)
    result.shape, result.integer = value.shape, integer
    return result


def _element(integer: bool) -> int:
    return TensorProto.INT64 if integer else TensorProto.FLOAT


def _names(stem: str, values: Sequence[object], taken: set[Value]) -> list[str]:
    names = [f"{stem}{i}" for i in range(len(values))] if len(values) > 1 else [stem]
    return _names(f"{stem}_", values, taken) if taken.intersection(names) else names


def _declared(values: Sequence[Value]) -> list[ValueInfoProto]:
    return [
        helper.make_tensor_value_info(value, _element(value.integer), ["batch", *value.shape[1:]])
        for value in values
    ]
