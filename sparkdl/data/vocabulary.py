"""Finds the values of a categorical column among a list of words."""

import contextlib
import hashlib
import re
import unicodedata
import warnings
from collections.abc import Iterable
from decimal import Decimal, InvalidOperation
from itertools import repeat
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sparkdl.data import kinds

_MOST_DIGITS = 20  # of an integer of 64 bits
_INTEGER = re.compile(rb"0|-?[1-9][0-9]{0,18}")


def as_ids(words: pa.Array) -> NDArray[Any]:
    """An int64 for each word, on which saved hashed tables depend. One that spells an integer is
    that integer, so that an id is the same from a CSV file as from a table."""

    def number(word: bytes) -> int:
        if _INTEGER.fullmatch(word) and -(2**63) <= int(word) < 2**63:
            return int(word)
        return int.from_bytes(hashlib.blake2b(word, digest_size=8).digest(), "little", signed=True)

    encoded = words.cast(pa.large_string()).fill_null("").dictionary_encode()
    distinct = encoded.dictionary.cast(pa.large_binary()).to_pylist()
    return np.array([*map(number, distinct)], np.int64).take(np.asarray(encoded.indices))


def can_look_up(kind: pa.DataType) -> bool:
    """Not times, whose text depends on who writes it and in which zone."""
    return kinds.is_text(kind) or kinds.is_number(kind) or pa.types.is_date(kind)


def warn_of_lookalikes(classes: Iterable[str], title: str) -> None:
    """Single letters are let be, since `a` and `A` may well be two classes."""
    firsts: dict[str, str] = {}
    for name in sorted(classes):
        key = " ".join(unicodedata.normalize("NFKC", name).casefold().split()).rstrip(".")
        if key[1:] and (first := firsts.setdefault(key, name)) != name:
            warnings.warn(
                f"{title}: {first!r} and {name!r} are learnt as two classes; if they are one, "
                "spell them alike",
                stacklevel=2,
            )
            return


class Lookup:
    """Keeps its hash tables, since Arrow's index_in would hash all the words for each batch."""

    def __init__(self, words: tuple[str, ...]) -> None:
        self.words = words
        self._tables: dict[pa.DataType, dict[Any, int]] = {}

    def find(self, values: pa.Array) -> NDArray[Any]:
        """Each value's position among the words, or -1. Only the distinct values reach Python."""
        kind = values.type
        if pa.types.is_floating(kind):
            values = pa.array(np.asarray(values).astype(np.float64))
        else:
            values = values.cast(pa.large_string())
        encoded = values.dictionary_encode(null_encoding="encode")
        distinct = encoded.dictionary.to_numpy(zero_copy_only=False).tolist()
        if pa.types.is_decimal(kind):
            distinct = [text and Decimal(text) for text in distinct]
        if kind not in self._tables:
            self._tables[kind] = _positions(self.words, kind)
        positions = map(self._tables[kind].get, distinct, repeat(-1))
        return np.fromiter(positions, np.int64, len(distinct)).take(np.asarray(encoded.indices))


def _positions(words: tuple[str, ...], kind: pa.DataType) -> dict[Any, int]:
    """Python, Spark and Arrow spell numbers and booleans differently, and all are accepted.

    So is another type of number than in training: a CSV file's 7.0 is a table's 7.
    """
    if pa.types.is_boolean(kind):
        return {word.lower(): position for position, word in enumerate(words)}
    if pa.types.is_decimal(kind):
        return _numbers(words)
    positions: dict[Any, int] = {}
    if pa.types.is_floating(kind):
        for position, word in enumerate(words):
            with contextlib.suppress(ValueError), np.errstate(over="ignore"):
                positions[float(np.dtype(f"float{kind.bit_width}").type(word))] = position
        return positions
    if pa.types.is_integer(kind):
        for number, position in _numbers(words).items():
            if number.adjusted() < _MOST_DIGITS and number == int(number):
                positions[str(int(number))] = position
    return positions | {word: position for position, word in enumerate(words)}


def _numbers(words: tuple[str, ...]) -> dict[Decimal, int]:
    positions = {}
    for position, word in enumerate(words):
        with contextlib.suppress(InvalidOperation):
            if (number := Decimal(word)).is_finite():
                positions[number] = position
    return positions
