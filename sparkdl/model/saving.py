"""The saved format: model.json, and a safetensors file that is named after its own checksum.

The arrays are written first and model.json last, so a reader sees the old model or the new one,
even on a store that cannot rename.
"""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import safetensors.numpy

from sparkdl import _checks
from sparkdl._storage import Folder, Location
from sparkdl.graph import Array
from sparkdl.graph.codec import decode, encode
from sparkdl.model.state import DTYPES, Description, State

FORMAT = "sparkdl-model"
VERSION = 1
MANIFEST = "model.json"
LARGEST_MANIFEST = 2**28
LARGEST_ARRAYS = 2**40


def serialise(state: State) -> tuple[bytes, bytes]:
    """The manifest and the arrays."""
    arrays = safetensors.numpy.save(state.arrays())
    manifest = {
        "format": FORMAT,
        "version": VERSION,
        "sha256": hashlib.sha256(arrays).hexdigest(),
        "model": encode(state.description),
    }
    return json.dumps(manifest, separators=(",", ":")).encode(), arrays


def deserialise(manifest: bytes, arrays: bytes) -> State:
    header = _header(manifest)
    return _filled(_described(header, len(arrays)), header, arrays)


def save(state: State, location: Location) -> None:
    folder = Folder(location)
    manifest, arrays = serialise(state)
    name = _arrays_name(_header(manifest))
    try:
        outdated = _saved_before(folder)
        folder.write(name, arrays)
        folder.write(MANIFEST, manifest)
    except OSError as error:
        raise OSError(f"cannot save a model in {folder}: {error}") from error
    if outdated not in (None, name):
        folder.remove(str(outdated))


def load(location: Location) -> State:
    folder = Folder(location)
    try:
        header, arrays = _read_pair(folder)
        return _filled(_described(header, len(arrays)), header, arrays)
    except (OSError, ValueError) as error:
        raise ValueError(f"cannot load a model from {folder}: {error}") from None


def read_arrays(data: bytes) -> dict[str, Array]:
    try:
        return safetensors.numpy.load(data)
    except Exception as error:  # safetensors' own error has no public base, and a dtype may fail
        raise ValueError(f"not a usable safetensors file: {error}") from None


def _read(folder: Folder, name: str) -> bytes:
    if folder.leads_outside(name):
        raise ValueError(f"{name} is a link that leads out of the folder: copy the file in")
    return folder.read(name, LARGEST_MANIFEST if name == MANIFEST else LARGEST_ARRAYS)


def _read_pair(folder: Folder) -> tuple[dict[str, Any], bytes]:
    """A save between the two reads removes the arrays. The manifest then names the new ones."""
    missing = None
    while True:
        header = _header(_read(folder, MANIFEST))
        try:
            return header, _read(folder, _arrays_name(header))
        except FileNotFoundError:
            if missing == header["sha256"]:
                raise
            missing = header["sha256"]


def _saved_before(folder: Folder) -> str | None:
    """The arrays of the model that is about to be replaced."""
    try:
        header = json.loads(_read(folder, MANIFEST))
    except (FileNotFoundError, RecursionError, ValueError):
        return None
    if not isinstance(header, dict) or header.get("format") != FORMAT:
        raise ValueError(f"{folder} holds another program's {MANIFEST}, which is left as it is")
    return _arrays_name(header) if _has_checksum(header) else None


def _has_checksum(header: Mapping[str, Any]) -> bool:
    return bool(re.fullmatch("[0-9a-f]{64}", str(header.get("sha256"))))


def _arrays_name(header: Mapping[str, Any]) -> str:
    return f"weights-{header['sha256'][:16]}.safetensors"


def _header(manifest: bytes) -> dict[str, Any]:
    with _malformed():
        header = json.loads(manifest)
    if not isinstance(header, dict) or header.get("format") != FORMAT:
        raise ValueError(f"{MANIFEST} does not describe a sparkdl model")
    if (version := _checks.integer("version", header.get("version"))) > VERSION:
        raise ValueError(
            f"its format version is {version}, and this sparkdl reads up to {VERSION}: upgrade it"
        )
    if not _has_checksum(header):
        raise ValueError(f"{MANIFEST} has no checksum")
    return header


def _described(header: Mapping[str, Any], array_bytes: int) -> State:
    with _malformed():
        description = decode(Description, header.get("model"), "model")
        _checks.choice("dtype", description.dtype, DTYPES)
        description.graph.validate()
        if sum(parameter.size for parameter in description.graph.parameters) > array_bytes:
            raise ValueError("the file of arrays is too short for the network")
        return State(description)


def _filled(state: State, header: Mapping[str, Any], arrays: bytes) -> State:
    if hashlib.sha256(arrays).hexdigest() != header["sha256"]:
        raise ValueError(f"{_arrays_name(header)} is damaged: its checksum does not match")
    state.load(read_arrays(arrays), strict=True)
    return state


@contextmanager
def _malformed() -> Iterator[None]:
    """Primitives trust their operands' count and rank, which tracing gives and a file may not."""
    try:
        yield
    except json.JSONDecodeError as error:
        raise ValueError(f"{MANIFEST} is not JSON: {error}") from None
    except (
        ArithmeticError,
        AssertionError,
        AttributeError,
        LookupError,
        RecursionError,
        TypeError,
    ) as error:
        raise ValueError(f"{MANIFEST} describes no valid network: {error!r}") from None
