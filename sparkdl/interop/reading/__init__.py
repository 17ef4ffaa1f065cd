"""From ONNX to a model. Each operator has a rule, in the file of its family."""

from sparkdl.interop.reading import arithmetic, movement, resizing, sequences, windows
from sparkdl.interop.reading.graphs import state_of

__all__ = ["arithmetic", "movement", "resizing", "sequences", "state_of", "windows"]
