"""ONNX, PyTorch and Hugging Face's folders. Slow imports wait for the first call."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

from sparkdl import _checks
from sparkdl._locations import is_uri
from sparkdl._storage import Location
from sparkdl.model import Model, from_state
from sparkdl.model.adapters import merged_state_dict

__all__ = [
    "from_onnx",
    "from_torch",
    "is_torch",
    "is_torch_module",
    "to_huggingface",
    "to_onnx",
    "to_torch",
]

M = TypeVar("M")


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


def from_torch(module: Any, example: Any) -> Model:
    """A model that predicts as `module.eval()` does, and trains as `module.train()`, with a copy of
    its weights. `example` is a batch: a tensor, a tuple of them, or a dict of keywords."""
    from sparkdl.interop.pytorch import modules

    return from_state(modules.state_of(module, example))


def to_torch(model: Model, module: M) -> M:
    """Put the model's weights and buffers into `module`, and return that. Adapters are merged."""
    from sparkdl.interop.pytorch import modules, weights

    arrays = merged_state_dict(model)
    weights.load_into(modules.checked_module(module), arrays)
    return module


def to_huggingface(model: Model, folder: Location) -> None:
    """Write a transformer from `zoo.pretrained` as a local folder that transformers loads, or
    sentence-transformers if it came from there. Adapters are merged. An earlier export is replaced.
    """
    from sparkdl.interop import huggingface

    if not (isinstance(folder, str | os.PathLike) and folder) or is_uri(os.fspath(folder)):
        _checks.refuse("folder", "a local folder's path", folder)
    try:
        huggingface.write(model, Path(folder).expanduser().resolve())
    except OSError as error:
        raise OSError(f"cannot export to {folder}: {error}") from error
    except ValueError as error:
        raise ValueError(f"cannot export to {folder}: {error}") from None


def is_torch(thing: object) -> bool:
    """Whether it is a `torch.nn.Module` or one of PyTorch's functions. Imports nothing."""
    homes = [getattr(thing, "__module__", ""), *(kind.__module__ for kind in type(thing).__mro__)]
    return any(str(home).partition(".")[0] == "torch" for home in homes)


def is_torch_module(thing: object) -> bool:
    return is_torch(thing) and isinstance(thing, sys.modules["torch"].nn.Module)
