"""Rewrites of a graph that save passes over memory and change no result."""

from collections import Counter
from dataclasses import replace

from sparkdl.graph import Graph, Node, Rectifiable
from sparkdl.primitives.activation import Activation
from sparkdl.primitives.pooling import MaxPool


def fuse(graph: Graph) -> Graph:
    """Fold each relu into the max pooling after it, where there is less to rectify, or else into
    the operation before it."""
    nodes: list[Node | None] = list(graph.nodes)
    uses = Counter([*graph.outputs, *(name for node in graph.nodes for name in node.inputs)])
    maker = {name: i for i, node in enumerate(graph.nodes) for name in node.outputs}
    reader = {name: i for i, node in enumerate(graph.nodes) for name in node.inputs if name}

    def rectifiable(value: str | None, neighbours: dict[str, int]) -> Node | None:
        node = nodes[neighbours[value]] if value in neighbours and uses[value] == 1 else None
        if node and isinstance(node.primitive, Rectifiable) and node.primitive.can_rectify:
            return replace(node, primitive=replace(node.primitive, relu=True))
        return None

    for i in range(len(nodes)):
        node = nodes[i]
        if node is None or node.primitive != Activation("relu"):
            continue
        (source,), (result,) = node.inputs, node.outputs
        after, before = rectifiable(result, reader), rectifiable(source, maker)
        if after and isinstance(after.primitive, MaxPool):
            nodes[i], nodes[reader[result]] = None, replace(after, inputs=(source,))
        elif before and source:
            nodes[i], nodes[maker[source]] = None, replace(before, outputs=(result,))
    return replace(graph, nodes=tuple(filter(None, nodes)))
