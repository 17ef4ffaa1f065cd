"""A whole ONNX model: its opset, its inputs and its outputs."""

from collections.abc import Sequence
from dataclasses import replace

from onnx import ModelProto, TensorProto, ValueInfoProto, defs

from sparkdl import _checks
from sparkdl.graph import Graph, Input, Shape
from sparkdl.interop import metadata
from sparkdl.interop.reading.nodes import FLOATS, WIDE_INTEGERS, Reader
from sparkdl.interop.reading.values import Builder, Known, batch_axes
from sparkdl.model.model import _shapes
from sparkdl.model.state import Description, State
from sparkdl.nn.recorder import Rows
from sparkdl.nn.tensor import Tensor

OLDEST_OPSET = 13

_INTEGERS = (*WIDE_INTEGERS, TensorProto.UINT8, TensorProto.INT8, TensorProto.INT16)


def state_of(model: ModelProto, input_shape: object) -> State:
    stored = {tensor.name for tensor in model.graph.initializer}
    declared = [each for each in model.graph.input if each.name not in stored]
    shapes = _row_shapes(declared, input_shape)
    # PyTorch's newer exporter merges equal arrays, such as two new layers' zero biases.
    reader = Reader(_opset(model), untie=model.producer_name == "pytorch")
    builder = Builder()
    builder.fixed_batch = _sizes(declared[0])[0] or None
    with builder.active():
        inputs = [builder.add_input(i, shape) for i, shape in enumerate(shapes)]
        for theirs, ours in zip(declared, inputs, strict=True):
            reader.values[theirs.name] = Tensor(ours.name)
            if _element(theirs) in _INTEGERS:
                reader.integers.add(theirs.name)
        reader.read(model.graph)
        if reader.refused:
            raise ValueError("\n  ".join(["these nodes are not supported:", *reader.refused]))
        outputs = tuple(_output(reader, each.name) for each in model.graph.output)
    types = {*map(_element, declared), *(tensor.data_type for tensor in model.graph.initializer)}
    dtype = "float64" if TensorProto.DOUBLE in types else "float32"
    state = State(metadata.restored(model, Description(_graph(builder, inputs, outputs), dtype)))
    state.load(builder.arrays, strict=False)
    return state


def _graph(builder: Builder, inputs: Sequence[Input], outputs: tuple[str, ...]) -> Graph:
    graph = Graph(tuple(inputs), (), tuple(builder.nodes), outputs, len(outputs) > 1)
    graph = graph.ending_at(*outputs)
    used, indices = {name for node in graph.nodes for name in node.inputs}, graph.index_sources()
    return replace(
        graph,
        inputs=tuple(replace(each, integer=each.name in indices) for each in inputs),
        parameters=tuple(each for each in builder.parameters.values() if each.name in used),
    )


def _opset(model: ModelProto) -> int:
    versions = [each.version for each in model.opset_import if each.domain in ("", "ai.onnx")]
    version, newest = max(versions, default=0), defs.onnx_opset_version()
    if version < OLDEST_OPSET:
        raise ValueError(
            f"expected opset {OLDEST_OPSET} or later, got {version}: export it again, or raise it "
            "with onnx.version_converter"
        )
    if version > newest:
        raise ValueError(f"expected opset {newest} or earlier, got {version}: upgrade onnx")
    return int(version)


def _element(value: ValueInfoProto) -> int:
    return int(value.type.tensor_type.elem_type)


def _sizes(value: ValueInfoProto) -> list[int]:
    """0 stands for a size that the file leaves open."""
    return [max(axis.dim_value, 0) for axis in value.type.tensor_type.shape.dim]


def _row_shapes(inputs: Sequence[ValueInfoProto], input_shape: object) -> list[Shape]:
    if not inputs:
        raise ValueError("expected a graph with an input, got none")
    for each in inputs:
        if _element(each) not in (*FLOATS, *_INTEGERS) or not _sizes(each):
            raise ValueError(
                f"input {each.name!r}: expected float32, float64 or integers, with a batch axis"
            )
    if len({_sizes(each)[0] for each in inputs} - {0}) > 1:
        found = ", ".join(f"{each.name!r} {_spelled(_sizes(each))}" for each in inputs)
        raise ValueError(f"expected inputs that all have the batch on the first axis, got {found}")
    rows = [tuple(_sizes(each)[1:]) for each in inputs]
    given = rows if input_shape is None else _shapes(input_shape)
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
    if value is None or isinstance(value, Known) or name in reader.truncated:
        raise ValueError(f"output {name!r}: expected floats that are computed from the inputs")
    if batch_axes(value.shape) != [0] or value.shape[0] != Rows():
        raise ValueError(f"output {name!r}: expected the batch as first axis, got {value.shape}")
    return value._value()
