"""ONNX in and out. The onnx package is slow to import, so that waits for the first call."""

from collections.abc import Sequence

from sparkdl import _checks
from sparkdl._storage import Location
from sparkdl.model import Model, from_state

__all__ = ["from_onnx", "to_onnx"]


def from_onnx(
    path: Location, input_shape: Sequence[int] | Sequence[Sequence[int]] | None = None
) -> Model:
    """A trainable model from a local ONNX file, whose initializers become its parameters.

    `input_shape` is one row's, as `Model` takes it. It is needed only if the file leaves more
    than the batch size open.
    """
    from sparkdl.interop import files, reading

    file = files.local(path)
    try:
        return from_state(reading.state_of(files.read(file), input_shape))
    except (OSError, ValueError) as error:
        raise ValueError(f"cannot import {file}: {error}") from None


def to_onnx(model: Model, path: Location) -> None:
    """Write what `model.predict` computes to a local file, in float32 and for any batch size."""
    from sparkdl.interop import files, writing

    file = files.local(path)
    with _checks.instance("model", model, Model, "a sparkdl.Model")._lock:
        proto = writing.proto_of(model._state)
    files.write(proto, file)
