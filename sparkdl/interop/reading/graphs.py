"""A whole ONNX model: its opset, its inputs and its outputs."""

from collections.abc import Sequence
from dataclasses import replace

from onnx import ModelProto, TensorProto, ValueInfoProto

from sparkdl import _checks
from sparkdl.graph import BATCH, Graph, Input, Shape
from sparkdl.interop import metadata
from sparkdl.interop.reading.inputs import retyped
from sparkdl.interop.reading.labels import take_label
from sparkdl.interop.reading.nodes import Reader
from sparkdl.interop.reading.opsets import raised
from sparkdl.interop.reading.values import Builder, batch_axes
from sparkdl.language import Tensor
from sparkdl.model.inputs import row_shapes
from sparkdl.model.logits import gives_probabilities
from sparkdl.model.state import Description, State

_NARROW = (TensorProto.UINT8, TensorProto.INT8, TensorProto.INT16)
_INTEGERS = (TensorProto.INT32, TensorProto.INT64, *_NARROW)
_INPUTS = (TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.BOOL, *_INTEGERS)


def state_of(model: ModelProto, input_shape: object) -> State:
    class_names = take_label(model.graph)
    model, opset = raised(model)
    stored = {tensor.name for tensor in model.graph.initializer}
    declared = [each for each in model.graph.input if each.name not in stored]
    shapes = _row_shapes(declared, input_shape)
    types = {*map(_element, declared), *(tensor.data_type for tensor in model.graph.initializer)}
    dtype = "float64" if TensorProto.DOUBLE in types else "float32"
    # PyTorch's newer exporter merges equal arrays, such as two new layers' zero biases.
    reader = Reader(opset, untie=model.producer_name == "pytorch")
    reader.narrow = {each.name for each in declared if _element(each) in _NARROW}
    builder, inputs = Builder(dtype, _sizes(declared[0])[0] or None), []
    with builder.active():
        for i, (theirs, shape) in enumerate(zip(declared, shapes, strict=True)):
            inputs.append(ours := Input(f"%input{i}", shape, _element(theirs) in _INTEGERS))
            x = Tensor(builder.given(ours.name, ours.dtype, (BATCH, *shape)))
            reader.values[theirs.name] = x.bool() if _element(theirs) == TensorProto.BOOL else x
        reader.read(model.graph)
        if reader.refused:
            raise ValueError("\n  ".join(["these nodes are not supported:", *reader.refused]))
        outputs = tuple(_output(reader, each.name) for each in model.graph.output)
    graph = Graph(tuple(inputs), (), tuple(builder.nodes), outputs, len(outputs) > 1)
    graph = graph.ending_at(*outputs)
    used = {name for node in graph.nodes for name in node.inputs}
    graph = replace(
        graph, parameters=tuple(p for p in builder.parameters.values() if p.name in used)
    )
    graph = graph if model.producer_name == metadata.PRODUCER else retyped(graph)
    description = Description(graph, dtype, class_names, probabilities=gives_probabilities(graph))
    state = State(metadata.restored(model, description))
    state.load(builder.arrays, strict=False)
    return state


def _element(value: ValueInfoProto) -> int:
    return int(value.type.tensor_type.elem_type)


def _sizes(value: ValueInfoProto) -> list[int]:
    """0 stands for a size that the file leaves open."""
    return [max(axis.dim_value, 0) for axis in value.type.tensor_type.shape.dim]


def _row_shapes(inputs: Sequence[ValueInfoProto], input_shape: object) -> list[Shape]:
    if not inputs:
        raise ValueError("expected a graph with an input, got none")
    for each in inputs:
        if _element(each) not in _INPUTS or not _sizes(each):
            raise ValueError(
                f"input {each.name!r}: expected a batch of float32, float64, integers or bools"
            )
    if len({_sizes(each)[0] for each in inputs} - {0}) > 1:
        found = ", ".join(f"{each.name!r} {_spelled(_sizes(each))}" for each in inputs)
        raise ValueError(f"expected inputs that all have the batch on the first axis, got {found}")
    rows = [tuple(_sizes(each)[1:]) for each in inputs]
    given = rows if input_shape is None else row_shapes(input_shape)
    if len(given) != len(rows):
        _checks.refuse("input_shape", f"a shape for each of {len(rows)} inputs", input_shape)
    for each, row, shape in zip(inputs, rows, given, strict=True):
        if 0 in shape:
            raise ValueError(f"input {each.name!r} has rows of {_spelled(row)}: give input_shape")
        if len(row) != len(shape) or any(a not in (0, b) for a, b in zip(row, shape, strict=True)):
            _checks.refuse("input_shape", f"{_spelled(row)} for {each.name!r}", shape)
    return given


def _spelled(sizes: Sequence[int]) -> str:
    return f"({', '.join(str(size or '?') for size in sizes)})"


def _output(reader: Reader, name: str) -> str:
    value = reader.values.get(name)
    if value is None:
        raise ValueError(f"output {name!r}: expected a value that is computed from the inputs")
    if batch_axes(value.shape) != [0] or value.shape[0] != BATCH:
        raise ValueError(f"output {name!r}: expected the batch as first axis, got {value.shape}")
    return value._value().name
