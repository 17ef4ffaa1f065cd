"""Weights and gradients as they are on the wire: themselves, or rounded to bfloat16."""

import numpy as np

from sparkdl.exchange.buffers import Array
from sparkdl.exchange.stream import Reading, Stream

_NAN = 0x7FC0


def encoded(values: Array, compressed: bool) -> Array:
    if not compressed or not values.size:
        return values
    with np.errstate(over="ignore", invalid="ignore"):
        floats = values.astype(np.float32, copy=False)
        bits = floats.view(np.uint32)
        rounded = bits >> 16
        rounded &= 1  # a tie goes to the even neighbour
        rounded += 0x7FFF
        rounded += bits
        rounded >>= 16
        if np.isnan(floats.max()):  # rounding would turn some NaNs into numbers
            rounded[np.isnan(floats)] = _NAN
    return rounded.astype(np.uint16)


def room_for(values: Array, compressed: bool) -> Array:
    """Where to receive them, before `decode`."""
    return np.empty(values.shape, np.uint16) if compressed else values


def decode(arrived: Array, out: Array) -> None:
    if arrived is out:
        return
    if out.dtype == np.float32:
        np.left_shift(arrived, 16, out=out.view(np.uint32), dtype=np.uint32)
    else:
        out[...] = np.left_shift(arrived, 16, dtype=np.uint32).view(np.float32)


def read_values(stream: Stream, out: Array, compressed: bool) -> Reading[Array]:
    """Fills `out`, and returns the same values as they arrived, to be passed on."""
    arrived = room_for(out, compressed)
    yield from stream.fill(arrived)
    decode(arrived, out)
    return arrived
