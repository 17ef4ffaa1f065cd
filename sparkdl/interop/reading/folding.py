"""Nodes that do not depend on the data are computed now, by ONNX's own reference code."""

import math
from collections.abc import Mapping

import numpy as np
from onnx import NodeProto, TensorProto, defs, helper, numpy_helper, shape_inference
from onnx.reference import ReferenceEvaluator

from sparkdl.graph import Array, Shape
from sparkdl.interop.reading.values import BATCHES, Known, at_batch
from sparkdl.nn.tensor import Tensor

LARGEST_RESULT = 2**26

FOLDED = {
    *("Add", "Sub", "Mul", "Div", "Mod", "Neg", "Abs", "Min", "Max", "Pow", "Sqrt", "Reciprocal"),
    *("Floor", "Ceil", "Cast", "CastLike", "ReduceProd", "Range", "ConstantOfShape", "Expand"),
    *("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Not", "And", "Or", "Where"),
    *("Identity", "Concat", "Gather", "Reshape", "Slice", "Squeeze", "Transpose", "Unsqueeze"),
}


def fold(node: NodeProto, operands: Mapping[str, Known], opset: int) -> Known:
    varies = any(each.varies for each in operands.values())
    evaluator = ReferenceEvaluator(node, opsets={"": opset})
    results = []
    for i in range(len(BATCHES) if varies else 1):
        arrays = {name: each.arrays[i] for name, each in operands.items()}
        shapes = {name: array.shape for name, array in arrays.items()}
        shape = inferred_shapes(node, shapes, arrays, opset).get(node.output[0])
        if shape is None or math.prod(shape) > LARGEST_RESULT:
            raise ValueError(f"expected a constant of at most 2**26 values, got shape {shape}")
        with np.errstate(all="ignore"):
            results.append(np.asarray(evaluator.run(None, arrays)[0]))  # type: ignore[index]
    return Known(node.output[0], results) if varies else Known.of(node.output[0], results[0])


def stand_in_shapes(
    node: NodeProto, operands: Mapping[str, Tensor], opset: int
) -> dict[str, Shape]:
    """The row shapes of a refused node's outputs, where ONNX knows them and the batch leads."""
    shapes = {name: at_batch(each.shape, BATCHES[-1]) for name, each in operands.items()}
    arrays = {name: each.arrays[-1] for name, each in operands.items() if isinstance(each, Known)}
    inferred = inferred_shapes(node, shapes, arrays, opset)
    return {name: shape[1:] for name, shape in inferred.items() if shape[:1] == BATCHES[-1:]}


def inferred_shapes(
    node: NodeProto, shapes: Mapping[str, Shape], arrays: Mapping[str, Array], opset: int
) -> dict[str, Shape]:
    """Operands that are not among `arrays` are taken for floats."""
    elements = {name: helper.np_dtype_to_tensor_dtype(each.dtype) for name, each in arrays.items()}
    types = {
        name: helper.make_tensor_type_proto(elements.get(name, TensorProto.FLOAT), shape)
        for name, shape in shapes.items()
    }
    data = {name: numpy_helper.from_array(each) for name, each in arrays.items() if each.size <= 64}
    outputs = shape_inference.infer_node_outputs(
        defs.get_schema(node.op_type, opset),
        node,
        types,
        data,
        opset_imports=[helper.make_opsetid("", opset)],
    )
    found = {name: each.tensor_type for name, each in outputs.items()}
    return {
        name: tuple(axis.dim_value for axis in each.shape.dim)
        for name, each in found.items()
        if each.HasField("shape") and all(axis.HasField("dim_value") for axis in each.shape.dim)
    }
