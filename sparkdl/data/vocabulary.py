"""Finds the values of a categorical column among a list of words."""

import contextlib
import functools
from itertools import repeat
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sparkdl.data import kinds


def can_look_up(kind: pa.DataType) -> bool:
    return kinds.is_text(kind) or kinds.is_number(kind) or pa.types.is_temporal(kind)


def look_up(values: pa.Array, words: tuple[str, ...]) -> NDArray[Any]:
    """Each value's position among the words, or -1. Only the distinct values reach Python."""
    positions = _positions(words, values.type)
    if pa.types.is_floating(values.type):
        values = pa.array(np.asarray(values).astype(np.float64))
    else:
        values = values.cast(pa.large_string())
    encoded = values.dictionary_encode(null_encoding="encode")
    distinct = encoded.dictionary.to_numpy(zero_copy_only=False).tolist()
    found = np.fromiter(map(positions.get, distinct, repeat(-1)), np.int64, len(distinct))
    return found.take(np.asarray(encoded.indices))


# Arrow's index_in would hash all of the words again for each batch.
@functools.lru_cache(maxsize=64)
def _positions(words: tuple[str, ...], kind: pa.DataType) -> dict[str | float, int]:
    """Python, Spark and Arrow spell floats and booleans differently, and all are accepted."""
    if pa.types.is_boolean(kind):
        return {word.lower(): position for position, word in enumerate(words)}
    if not pa.types.is_floating(kind):
        return {word: position for position, word in enumerate(words)}
    positions: dict[str | float, int] = {}
    for position, word in enumerate(words):
        with contextlib.suppress(ValueError), np.errstate(over="ignore"):
            positions[float(np.dtype(f"float{kind.bit_width}").type(word))] = position
    return positions
