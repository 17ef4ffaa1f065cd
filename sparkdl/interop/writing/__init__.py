"""From a model to ONNX. Each primitive has a form, in the file of its family."""

from sparkdl.interop.writing import arithmetic, elementwise, movement, packing, sequences, windows
from sparkdl.interop.writing.writer import proto_of

__all__ = ["arithmetic", "elementwise", "movement", "packing", "proto_of", "sequences", "windows"]
