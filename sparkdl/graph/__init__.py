"""Values, nodes and their JSON, and the contract of a primitive."""

from sparkdl.graph.emitter import Call, Emitter, Moments
from sparkdl.graph.graph import Distribution, Graph, Input, Node, Parameter
from sparkdl.graph.primitive import Backward, Gradients, Lowered, Primitive, Rectifiable, axis_of
from sparkdl.graph.view import Array, Buffer, Shape, View

__all__ = [
    "Array",
    "Backward",
    "Buffer",
    "Call",
    "Distribution",
    "Emitter",
    "Gradients",
    "Graph",
    "Input",
    "Lowered",
    "Moments",
    "Node",
    "Parameter",
    "Primitive",
    "Rectifiable",
    "Shape",
    "View",
    "axis_of",
]
