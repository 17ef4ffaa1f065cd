"""The parts of a table's columns, as numbers or words. Whatever cannot be read is a gap."""

import math
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sparkdl.data import kinds
from sparkdl.data.cells import flatten
from sparkdl.data.faults import DataError
from sparkdl.data.notation import NO_NUMBER, OTHER_MARK, Notation, matching, number_pattern, truths
from sparkdl.model.encoding import Path

GAP_WORDS = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "null", "NULL", "None", "<NA>", "?")
MOST_PARTS = 2**15
LONGEST_WORD = 500  # characters

_NOTATION = Notation(lenient=True)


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


def numbers(values: pa.Array, decimal: str = ".") -> NDArray[Any]:
    """Doubles, with NaN for gaps. A duration or a time of day is in seconds. Text is read as a CSV
    file's cells are, and has the `decimal` mark wherever it could have either."""
    kind = values.type
    if pa.types.is_floating(kind) or pa.types.is_integer(kind):
        return np.asarray(values.to_numpy(zero_copy_only=False), np.float64)
    if pa.types.is_duration(kind) or pa.types.is_time(kind):
        ticks = values.view(pa.int32() if kind.bit_width == 32 else pa.int64())
        return np.asarray(numbers(ticks) / 1000.0 ** ["s", "ms", "us", "ns"].index(kind.unit))
    if kinds.is_text(kind) or pa.types.is_decimal(kind):
        text = pc.utf8_trim_whitespace(values.cast(pa.large_string()))
        values = _NOTATION.numbers(text, (decimal, OTHER_MARK[decimal]))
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
    # A few come first, which for most columns of words is enough.
    readable = (not np.isnan(numbers(some)).any() for some in (array[-16:], array))
    return bool(texts) and not padded and all(readable)


def decimal_mark(texts: Sequence[str], title: str) -> Literal[".", ","]:
    """That of texts which spell numbers."""
    bare = _NOTATION.without_units(pc.utf8_trim_whitespace(pa.array(texts, pa.large_string())))
    point, comma = (np.asarray(matching(bare, number_pattern(mark))) for mark in ".,")
    if (point & ~comma).any():
        return "."
    if (comma & ~point).any():
        return ","
    if doubtful := next((text for text in texts if "," in text), None):
        warnings.warn(
            f"{title}: the comma in {doubtful!r} is taken to group thousands; if it is a decimal "
            "mark, convert the column to numbers",
            stacklevel=2,
        )
    return "."


def with_truths_joined(counts: Counter[str]) -> Counter[str]:
    """In a column of nothing else, True, TRUE and true count as the commonest of them."""
    values = counts.keys() - set(GAP_WORDS)
    if not all(word.lower() in ("true", "false") for word in values):
        return counts
    joined, spellings = Counter(counts), dict[str, str]()
    for word in sorted(values, key=lambda word: (-counts[word], word)):
        if (first := spellings.setdefault(word.lower(), word)) != word:
            joined[first] += joined.pop(word)
    return joined


def respelled(texts: pa.Array, known: Sequence[str]) -> pa.Array:
    """With true and false spelt as among the `known` words, if those are a column of truths."""
    values = list(islice((word for word in known if word not in GAP_WORDS), 3))
    spellings = {word.lower(): word for word in values}
    if not spellings or not spellings.keys() <= {"true", "false"}:
        return texts
    texts = texts.cast(pa.large_string())
    own = pa.array([spellings.get("false"), spellings.get("true")], texts.type)
    spelt = pc.is_in(texts, pa.array(known, texts.type))
    return pc.if_else(spelt, texts, pc.coalesce(own.take(truths(texts).cast(pa.int8())), texts))


def _spelled(number: float) -> str | None:
    if math.isnan(number):
        return None
    return str(int(number)) if abs(number) < 2**53 and number.is_integer() else repr(number)
