"""Named arrays as a safetensors stream. That library handles a file only as a whole, in copies.

The stream is the header's length in 8 bytes, the header as JSON, and then each array's bytes.
"""

import hashlib
import json
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from sparkdl import _checks
from sparkdl._memory import aligned_empty
from sparkdl.graph import Array

Sink = Callable[[bytes], object]
Source = Callable[[int], bytes]  # gives at most that many bytes, and none at the end

CHUNK = 2**20  # bytes
LARGEST_HEADER = 10**8  # safetensors' own limit

# The widest come first, to stay aligned.
_CODES = {"int64": "I64", "float64": "F64", "float32": "F32", "int8": "I8"}
_DTYPES = {code: np.dtype(name) for name, code in _CODES.items()}
_MISMATCH = "its checksum does not match"


def write(arrays: Mapping[str, Array], sink: Sink) -> str:
    """Returns the checksum of what `sink` got, even if another thread is changing the arrays."""
    digest = hashlib.sha256()
    for chunk in _chunks(arrays):
        digest.update(chunk)
        sink(chunk)
    return digest.hexdigest()


def checksum_of(arrays: Mapping[str, Array]) -> str:
    return write(arrays, lambda _: None)


def read(
    source: Source, checksum: str, into: Mapping[str, Array] | None = None
) -> Mapping[str, Array]:
    """New arrays, or else `into`, which must be just those of the stream. It is filled in place."""
    digest = hashlib.sha256()

    def take(size: int) -> Iterator[bytes]:
        while size:
            if not (chunk := source(min(size, CHUNK))):
                raise ValueError(_MISMATCH)
            digest.update(chunk)
            size -= len(chunk)
            yield chunk

    length = _checked_length(int.from_bytes(b"".join(take(8)), "little"))
    kinds = _kinds(b"".join(take(length)))
    if into is None:
        into = {
            name: aligned_empty(math.prod(shape), dtype).reshape(shape)
            for name, (dtype, shape) in kinds.items()
        }
    elif unfit := kinds.items() ^ {(name, (a.dtype, a.shape)) for name, a in into.items()}:
        raise ValueError(f"its array {min(name for name, _ in unfit)!r} does not fit the network")
    for name in kinds:
        rest = _bytes_of(into[name])
        for chunk in take(len(rest)):
            rest[: len(chunk)] = np.frombuffer(chunk, np.uint8)
            rest = rest[len(chunk) :]
    if source(1) or digest.hexdigest() != checksum:
        raise ValueError(_MISMATCH)
    return into


def _chunks(arrays: Mapping[str, Array]) -> Iterator[bytes]:
    """Byte for byte what the safetensors library writes, on which checksums rely."""
    names = sorted(arrays, key=lambda name: (list(_CODES).index(arrays[name].dtype.name), name))
    entries, end = {}, 0
    for name in names:
        array = arrays[name]
        start, end = end, end + array.nbytes
        code = _CODES[array.dtype.name]
        entries[name] = {"dtype": code, "shape": array.shape, "data_offsets": (start, end)}
    header = json.dumps(entries, ensure_ascii=False, separators=(",", ":")).encode()
    header += b" " * (-len(header) % 8)
    yield _checked_length(len(header)).to_bytes(8, "little") + header
    for name in names:
        data = _bytes_of(arrays[name])
        yield from (data[start : start + CHUNK].tobytes() for start in range(0, len(data), CHUNK))


def _bytes_of(array: Array) -> Array:
    return array.reshape(-1).view(np.uint8)


def _checked_length(length: int) -> int:
    return _checks.integer("the length of the arrays' header", length, maximum=LARGEST_HEADER)


def _kinds(header: bytes) -> dict[str, tuple[np.dtype[Any], tuple[int, ...]]]:
    """Each array's type and shape, in the order of their bytes."""
    kinds, end = {}, 0
    try:
        for name, entry in sorted(json.loads(header).items(), key=lambda e: e[1]["data_offsets"]):
            dtype = _DTYPES[entry["dtype"]]
            shape = tuple(_checks.integer("shape", size, 0) for size in entry["shape"])
            start, end = end, end + math.prod(shape) * dtype.itemsize
            if entry["data_offsets"] != [start, end]:
                raise ValueError(f"{name} is out of place")
            kinds[name] = dtype, shape
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise ValueError(f"it is not a usable safetensors file: {error!r:.200}") from None
    return kinds
