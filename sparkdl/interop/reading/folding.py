"""Nodes that do not depend on the data are computed now, by ONNX's own reference code."""

import math
from collections.abc import Mapping

import numpy as np
from onnx import NodeProto, TensorProto, defs, helper, numpy_helper, shape_inference
from onnx.reference import ReferenceEvaluator

from sparkdl.graph import Shape
from sparkdl.interop.elements import ELEMENTS
from sparkdl.interop.reading.values import BATCHES, Known, at_batch
from sparkdl.language import Tensor

LARGEST_RESULT = 2**26

# With those that broadcast.
FOLDED = {
    *("Neg", "Abs", "Sqrt", "Reciprocal", "Floor", "Ceil", "Not", "Cast", "CastLike", "Clip"),
    *("ReduceProd", "ReduceMax", "ReduceMin", "ReduceSum", "CumSum", "Range", "ConstantOfShape"),
    *("Identity", "Concat", "Gather", "GatherND", "ScatterND", "Reshape", "Flatten", "Slice"),
    *("Squeeze", "Unsqueeze", "Transpose", "Expand", "Tile", "Trilu", "Split", "EyeLike"),
}


def fold(node: NodeProto, operands: Mapping[str, Known], opset: int) -> list[Known] | None:
    """The node's results, or None if they might be too large."""
    count = len(BATCHES) if any(each.varies for each in operands.values()) else 1
    shapes = [shape for _, shape in inferred(node, operands, opset).values()]
    if not shapes or max(map(math.prod, shapes)) > LARGEST_RESULT:
        return None
    evaluator = ReferenceEvaluator(node, opsets={"": opset})
    with np.errstate(all="ignore"):
        runs = [
            map(np.asarray, evaluator.run(None, {n: x.arrays[i] for n, x in operands.items()}))
            for i in range(count)
        ]
    results = zip(node.output, zip(*runs, strict=True), strict=True)
    return [Known(name, arrays * (len(BATCHES) // count)) for name, arrays in results]


def inferred(
    node: NodeProto, operands: Mapping[str, Tensor], opset: int
) -> dict[str, tuple[int, Shape]]:
    """The element types and shapes of those outputs that ONNX can tell, at the largest batch."""
    types, data = {}, dict[str, TensorProto]()
    element: int
    for name, x in operands.items():
        if isinstance(x, Known):
            array = x.arrays[-1]
            element, shape = helper.np_dtype_to_tensor_dtype(array.dtype), array.shape
            data |= {name: numpy_helper.from_array(array)} if array.size <= 64 else {}
        else:
            element, shape = ELEMENTS[x.dtype], at_batch(x.shape, BATCHES[-1])
        types[name] = helper.make_tensor_type_proto(element, shape)
    schema, imports = defs.get_schema(node.op_type, opset), [helper.make_opsetid("", opset)]
    outputs = shape_inference.infer_node_outputs(schema, node, types, data, opset_imports=imports)
    found = {name: each.tensor_type for name, each in outputs.items()}
    return {
        name: (each.elem_type, tuple(axis.dim_value for axis in each.shape.dim))
        for name, each in found.items()
        if each.HasField("shape") and all(axis.HasField("dim_value") for axis in each.shape.dim)
    }
