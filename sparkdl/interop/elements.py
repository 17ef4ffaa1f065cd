"""ONNX's element type for each of our dtypes."""

from onnx import TensorProto

from sparkdl.graph import DType

ELEMENTS: dict[DType, int] = {
    "float": TensorProto.FLOAT,
    "int64": TensorProto.INT64,
    "bool": TensorProto.BOOL,
}
