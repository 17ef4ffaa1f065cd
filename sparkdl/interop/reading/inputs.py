"""An input's dtype says how its column is read, so it follows its use and not the file's word.

Keras declares ids as floats and casts them. Other files declare pixels as bytes and cast those.
"""

from dataclasses import replace

from sparkdl.graph import BATCH, Builder, Graph, Input
from sparkdl.graph.primitive import needed
from sparkdl.language import Tensor, apply_all, as_tensor
from sparkdl.primitives.elementwise import Cast, Elementwise
from sparkdl.primitives.embedding import Embedding


def retyped(graph: Graph) -> Graph:
    inputs = tuple(replace(each, integer=_is_integer(graph, each)) for each in graph.inputs)
    if inputs == graph.inputs:
        return graph
    builder, before = Builder(), graph.values()
    given = [builder.given(x.name, x.dtype, (BATCH, *x.shape)) for x in inputs]
    given += [builder.given(each.name, "float", each.shape) for each in graph.parameters]
    tensors = {value.name: Tensor(value) for value in given}
    with builder.active():
        for node in graph.nodes:
            builder.layer, primitive = (node.path, node.kind), node.primitive
            if isinstance(primitive, Cast):
                tensors[node.outputs[0]] = as_tensor(tensors[node.reads[0]], primitive.dtype)
                continue
            moves = primitive.only_moves and len({tensors[x].dtype for x in node.reads}) == 1
            operands = [
                x and as_tensor(tensors[x], None if moves else before[x].dtype) for x in node.inputs
            ]
            tensors.update(zip(node.outputs, apply_all(primitive, *operands), strict=True))
        outputs = tuple(as_tensor(tensors[x], before[x].dtype)._value().name for x in graph.outputs)
    return replace(graph, inputs=inputs, nodes=tuple(builder.nodes), outputs=outputs)


def _is_integer(graph: Graph, input: Input) -> bool:
    moved, readers = {input.name}, set()
    for node in graph.nodes:
        if moved.intersection(node.reads):
            if node.primitive.only_moves:
                moved.update(node.outputs)
            else:
                readers.add(node.primitive)
    if moved.intersection(graph.outputs):
        return input.integer
    if input.integer:
        return not readers <= {Cast("float")}
    ids = [node.reads[0] for node in graph.nodes if isinstance(node.primitive, Embedding)]
    looked_up = any(input.name in node.reads for node in needed(graph.nodes, ids))
    return looked_up and readers <= {Cast("int64"), Elementwise("eq"), Elementwise("ne")}
