"""The parts of a table's columns, as numbers or words. Whatever cannot be read is a gap."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sparkdl.data import kinds
from sparkdl.data.cells import flatten
from sparkdl.data.faults import DataError
from sparkdl.model.encoding import Path

GAP_WORDS = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "null", "NULL", "None", "<NA>", "?")
# These may be categories, so they are gaps only among numbers.
NO_NUMBER = (
    r"(?i)^([-?.\x{2013}\x{2014}]+|n\.?/?a\.?|nan|null|none|nil|missing|unknown|[-+]?inf(inity)?"
    r"|#(div/0!|value!|ref!|num!|null!|name\?))$"
)
MOST_PARTS = 2**15
LONGEST_WORD = 500  # characters

_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"


def members(path: Path, kind: pa.DataType) -> Iterator[tuple[Path, pa.DataType]]:
    """A column, or if it is a struct its innermost members."""
    plain = kinds.plain_type(kind)
    if pa.types.is_struct(plain) and not (kinds.is_vector(plain) or kinds.is_image(plain)):
        for member in plain:
            yield from members((*path, member.name), member.type)
    else:
        yield path, kind


def member(column: pa.Array, path: Path) -> pa.Array:
    """Of the column that `path` begins with."""
    column = kinds.plain(column)
    for name in path[1:]:
        if column.null_count == len(column):
            return pa.nulls(len(column))
        if not pa.types.is_struct(column.type) or column.type.get_field_index(name) < 0:
            raise DataError(f"column {'.'.join(path)!r} is missing: {path[0]!r} has no {name!r}")
        column = kinds.plain(pc.struct_field(column, [name]))
    return column


def kind_of(kind: pa.DataType) -> str | None:
    """One of "number", "time", "list", "tags" and "text", or None for a type that has no parts."""
    if pa.types.is_floating(kind) or pa.types.is_integer(kind):  # first, for very wide tables
        return "number"
    kind = kinds.plain_type(kind)
    axes, leaf = kinds.layout(kind)
    if kinds.is_vector(kind) or (axes and kinds.is_number(leaf)):
        return "list"
    if len(axes) == 1 and kinds.is_text(leaf):
        return "tags"
    if kinds.is_number(kind) or pa.types.is_duration(kind) or pa.types.is_time(kind):
        return "number"
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return "time"
    return "text" if kinds.is_text(kind) else None


def numbers(values: pa.Array) -> NDArray[Any]:
    """Doubles, with NaN for gaps. A duration or a time of day is in seconds."""
    kind = values.type
    if pa.types.is_floating(kind) or pa.types.is_integer(kind):
        return np.asarray(values.to_numpy(zero_copy_only=False), np.float64)
    if pa.types.is_duration(kind) or pa.types.is_time(kind):
        ticks = values.view(pa.int32() if kind.bit_width == 32 else pa.int64())
        return np.asarray(numbers(ticks) / 1000.0 ** ["s", "ms", "us", "ns"].index(kind.unit))
    if kinds.is_text(kind) or pa.types.is_decimal(kind):
        text = pc.utf8_lower(pc.utf8_trim_whitespace(values.cast(pa.large_string())))
        for word, digit in ("true", "1"), ("false", "0"):
            text = pc.if_else(pc.equal(text, word), digit, text)
        values = pc.if_else(pc.match_substring_regex(text, _NUMBER), text, None)
    return numbers(values.cast(pa.float64()))


def words(values: pa.Array) -> pa.Array:
    """Text, with null for gaps. The double 7.0 is spelt 7."""
    if pa.types.is_floating(values.type):
        doubles = numbers(values) + 0.0
        if np.all(np.isnan(doubles) | ((np.abs(doubles) < 2**53) & (doubles == np.rint(doubles)))):
            values = pa.array(doubles, from_pandas=True).cast(pa.int64())
        else:  # one at a time, so that a value's spelling does not depend on its neighbours
            return pa.array(map(_spelled, doubles.tolist()), pa.large_string())
    text = values.cast(pa.large_string())
    if (pc.max(pc.binary_length(text)).as_py() or 0) > LONGEST_WORD:
        return pc.utf8_slice_codeunits(text, 0, LONGEST_WORD)
    return text


def lists(values: pa.Array, title: str, width: int | None = None) -> tuple[NDArray[Any], Any]:
    """A (width, rows) matrix in which short lists end in gaps, and each list's length. Without
    `width`, it is that of the longest."""
    if values.null_count == len(values):
        return np.full((width or 0, len(values)), np.nan), np.zeros(len(values), np.int64)
    cells = flatten(values, lambda rows, problem: None)
    lengths = cells.counts if cells.indices is None else cells.shapes[:, 0].clip(0)
    if (width := width or int(lengths.max())) > MOST_PARTS:
        raise DataError(f"{title}: expected at most {MOST_PARTS:,} values in a row, got {width:,}")
    matrix = np.where(np.arange(width)[:, None] < lengths, 0.0, np.nan)
    places, rows = cells.places(), np.repeat(np.arange(len(values)), cells.counts)
    within = (places >= 0) & (places < width)
    matrix[places[within], rows[within]] = numbers(cells.values)[within]
    return matrix, lengths


def tags(values: pa.Array) -> tuple[pa.Array, NDArray[Any]]:
    """The words in lists of text, and the row of each."""
    if values.null_count == len(values):
        return words(pa.nulls(0)), np.zeros(0, np.int64)
    lengths = np.asarray(pc.list_value_length(values).fill_null(0))
    return words(kinds.plain(values.flatten())), np.repeat(np.arange(len(values)), lengths)


def tagged(values: pa.Array, known: Sequence[str]) -> NDArray[Any]:
    """A (known, rows) matrix of whether a list has that word. A null list is a gap."""
    found, rows = tags(values)
    places = np.asarray(pc.index_in(found, pa.array(known, found.type)).fill_null(-1))
    matrix = np.tile(np.where(np.asarray(values.is_null()), np.nan, 0.0), (len(known), 1))
    matrix[places[places >= 0], rows[places >= 0]] = 1
    return matrix


def without_gaps(texts: pa.Array) -> pa.Array:
    """Those that stand for a value, if the column holds numbers or dates."""
    bare = pc.utf8_trim_whitespace(texts)
    gaps = pc.is_in(bare, pa.array(GAP_WORDS, bare.type))
    return texts.filter(pc.invert(pc.or_(gaps, pc.match_substring_regex(bare, NO_NUMBER))))


def are_numbers(texts: Sequence[str]) -> bool:
    """Whether all of them spell numbers. A code such as 007 does not."""
    array = pa.array(texts, pa.large_string())
    padded = pc.any(pc.match_substring_regex(array, r"^\s*0\d")).as_py()
    return bool(texts) and not padded and not np.isnan(numbers(array)).any()


def _spelled(number: float) -> str | None:
    if math.isnan(number):
        return None
    return str(int(number)) if abs(number) < 2**53 and number.is_integer() else repr(number)
