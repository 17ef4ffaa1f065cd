"""Typed values, nodes and their JSON, and the contract of a primitive."""

from sparkdl.graph.builder import Builder, LayerError, Value
from sparkdl.graph.emitter import Call, Emitter, Ending
from sparkdl.graph.graph import Distribution, Graph, Input, Parameter
from sparkdl.graph.primitive import Node, Primitive, axis_of
from sparkdl.graph.types import BATCH, TOKENS, DType, Size, Sizes, Type, broadcast
from sparkdl.graph.view import Array, Buffer, Shape, View

__all__ = [
    "BATCH",
    "TOKENS",
    "Array",
    "Buffer",
    "Builder",
    "Call",
    "DType",
    "Distribution",
    "Emitter",
    "Ending",
    "Graph",
    "Input",
    "LayerError",
    "Node",
    "Parameter",
    "Primitive",
    "Shape",
    "Size",
    "Sizes",
    "Type",
    "Value",
    "View",
    "axis_of",
    "broadcast",
]
