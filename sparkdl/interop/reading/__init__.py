"""From ONNX to a model. Each operator has a rule, in the table of its family."""

from sparkdl.interop.reading import (
    elementwise,
    indexing,
    movement,
    products,
    recurrent,
    reductions,
    resizing,
    windows,
)
from sparkdl.interop.reading.graphs import state_of

__all__ = [
    "elementwise",
    "indexing",
    "movement",
    "products",
    "recurrent",
    "reductions",
    "resizing",
    "state_of",
    "windows",
]
