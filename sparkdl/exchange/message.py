"""Small control data and its encoding: a length, JSON, then the arrays' bytes."""

import json
import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sparkdl import _checks
from sparkdl.exchange.buffers import Array

LARGEST_MESSAGE = 256 * 2**20

_WORD = 8  # every part starts on a multiple of this, so the arrays are aligned where they arrive
_ENCODER = json.JSONEncoder(check_circular=False, separators=(",", ":"))
_DECODER = json.JSONDecoder()
_DTYPES = {dtype.str: dtype for dtype in map(np.dtype, "?bhiqBHIQefd")}


@dataclass
class Message:
    """A note that JSON can hold, and numeric arrays, which are delivered and not summed."""

    note: dict[str, Any]
    arrays: dict[str, Array] = field(default_factory=dict)


def encode(message: Message) -> bytes:
    listing, parts = [], []
    for name, array in message.arrays.items():
        code = array.dtype.str
        if code not in _DTYPES:
            _checks.refuse(f"arrays[{name!r}]", "booleans, integers or floats", array.dtype)
        listing.append((name, code, array.shape))
        parts += [array.tobytes(), bytes(-array.nbytes % _WORD)]
    text = _ENCODER.encode((message.note, listing)).encode()
    text += b" " * (-len(text) % _WORD)
    body = b"".join((len(text).to_bytes(_WORD, "little"), text, *parts))
    if len(body) > LARGEST_MESSAGE:
        _checks.refuse("message", f"at most {LARGEST_MESSAGE} bytes", len(body))
    return body


def decode(body: bytearray) -> Message:
    """The inverse of `encode`; anything else is a ValueError. The arrays are views of `body`."""
    at = _WORD + int.from_bytes(body[:_WORD], "little")
    arrays = {}
    try:
        (note, listing), _ = _DECODER.raw_decode(body[_WORD:at].decode())
        for name, code, shape in listing:
            if not all(type(size) is int and size >= 0 for size in shape):
                _checks.refuse("shape", "sizes", shape)
            array = np.frombuffer(body, _DTYPES[code], math.prod(shape), at)
            arrays[name] = array.reshape(shape)
            at += array.nbytes + -array.nbytes % _WORD
    except (TypeError, KeyError, OverflowError, RecursionError) as error:
        raise ValueError(f"expected a note and a list of arrays ({error!r:.100})") from error
    if not isinstance(note, dict):
        _checks.refuse("note", "a JSON object", note)
    if at != len(body):
        _checks.refuse("message", f"{at} bytes", len(body))
    return Message(note, arrays)
