"""The files of a pretrained network, in a folder or on Hugging Face. Only data is read."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import safetensors

from sparkdl import _checks
from sparkdl._locations import within
from sparkdl._storage import Folder, Location
from sparkdl.graph import Array

WEIGHTS, INDEX, CONFIG = "model.safetensors", "model.safetensors.index.json", "config.json"
LARGEST_WEIGHTS, LARGEST_TEXT = 2**33, 2**28

_TEXTS = ["*.json", "*vocab.txt", "*merges.txt"]
_PICKLES = (".bin", ".pt", ".pth", ".ckpt")
_DTYPES = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "BF16": "<u2", "I64": "<i8", "I32": "<i4"}

Document = dict[str, Any]


@dataclass(frozen=True)
class Checkpoint:
    """The folder `path` within `root`. If that is the cache of the Hugging Face repository `name`,
    weights are downloaded when they are read, so that a refusal does not wait for them."""

    root: str
    name: str | None = None
    path: str = ""

    @classmethod
    def at(cls, source: Location) -> "Checkpoint":
        """A local folder wins over a name on Hugging Face that is spelled the same."""
        named = isinstance(source, str) and re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", source)
        if not named or os.path.isdir(source):
            return cls(Folder(source).location)
        with _hub(name := str(source)) as hub:
            return cls(hub.snapshot_download(name, allow_patterns=_TEXTS), name)

    @property
    def top(self) -> "Checkpoint":
        return replace(self, path="")

    def inside(self, path: object) -> "Checkpoint":
        return self if path == "" else replace(self, path=_plain("a module's path", path))

    def text(self, file: str) -> str | None:
        try:
            return self._folder.read(file, LARGEST_TEXT).decode()
        except FileNotFoundError:
            return None
        except UnicodeDecodeError as error:
            raise ValueError(f"{self._titled(file)}: {error}") from None

    def json(self, file: str) -> Any:
        """None if there is no such file."""
        text = self.text(file)
        try:
            return None if text is None else json.loads(text)
        except (ValueError, RecursionError) as error:
            raise ValueError(f"{self._titled(file)}: {error}") from None

    def document(self, file: str) -> Document:
        """Empty if there is no such file."""
        found = self.json(file)
        found = {} if found is None else found
        return _checks.instance(self._titled(file), found, dict, "a JSON object")

    def arrays(self) -> dict[str, Array]:
        shards = self.document(INDEX).get("weight_map")
        if shards is None or WEIGHTS in self._folder.names():
            return self._arrays(WEIGHTS)
        shards = _checks.instance(f"{INDEX}: weight_map", shards, dict, "a JSON object")
        files = sorted({_plain(f"{INDEX}: a shard", file) for file in shards.values()})
        return {name: array for file in files for name, array in self._arrays(file).items()}

    @property
    def _folder(self) -> Folder:
        return Folder(within(self.root, self.path) if self.path else self.root)

    def _titled(self, file: str) -> str:
        return f"{self.path}/{file}" if self.path else file

    def _arrays(self, file: str) -> dict[str, Array]:
        if self.name:
            with _hub(self.name) as hub:
                commit = os.path.basename(self.root)
                hub.snapshot_download(self.name, revision=commit, allow_patterns=self._titled(file))
        try:
            data = self._folder.read(file, LARGEST_WEIGHTS)
        except FileNotFoundError:
            raise ValueError(f"it has no file {self._titled(file)}{self._pickled()}") from None
        try:
            entries = safetensors.deserialize(data)  # type: ignore[no-untyped-call, unused-ignore]
        except safetensors.SafetensorError as error:
            raise ValueError(f"{file} is not a usable safetensors file: {error}") from None
        return {name: _array(name, **entry) for name, entry in entries}

    def _pickled(self) -> str:
        found = [file for file in self._folder.names() if file.endswith(_PICKLES)]
        return (
            f". Pickled weights, such as {[*found, 'pytorch_model.bin'][0]}, can run code and are "
            "never read. If you trust them, load them with their own library and save them as "
            "safetensors: in transformers that is save_pretrained(folder)"
        ) * bool(found or self.name)


def _array(name: str, dtype: str, shape: list[int], data: bytes) -> Array:
    array = np.frombuffer(data, _DTYPES[_checks.choice(f"the type of {name}", dtype, _DTYPES)])
    if dtype == "BF16":  # the upper half of a float32
        array = (array.astype(np.uint32) << 16).view(np.float32)
    return array.reshape(shape)


def _plain(title: str, name: object) -> str:
    if not (isinstance(name, str) and re.fullmatch(r"\w[\w.-]*", name)):
        _checks.refuse(title, "a name within the folder", name)
    return name


@contextmanager
def _hub(name: str) -> Iterator[Any]:
    try:
        import huggingface_hub
    except ImportError:
        raise ValueError(
            f"there is no folder {name}, and fetching that name from Hugging Face needs a "
            "package that is not installed: pip install huggingface_hub"
        ) from None
    try:
        yield huggingface_hub
    except Exception as error:  # the hub's errors and its HTTP client's share no narrower base
        raise ValueError(
            f"there is no folder {name}, and fetching it from Hugging Face failed: {error}"
        ) from error
