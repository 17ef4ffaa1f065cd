"""A table's columns as one input, by the `Encoding` that a model has saved."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sparkdl.data import kinds, parts
from sparkdl.data.faults import DataError, Faults
from sparkdl.data.times import time_parts
from sparkdl.data.vocabulary import Lookup, can_look_up
from sparkdl.model.encoding import Categories, Encoding, Numbers

_SOFT_BOUND = 3.0  # that distances approach, in spreads
_NOUNS = {
    "number": "numbers",
    "time": "dates or timestamps",
    "list": "lists of numbers",
    "tags": "lists of text",
}


class Encoder:
    """`columns` are what the data calls each of the encoding's names."""

    def __init__(self, encoding: Encoding, columns: Sequence[str]) -> None:
        self.encoding = encoding
        self._columns = dict(zip(encoding.names, columns, strict=True))
        scales = encoding.scales
        self._centres = np.array([each.centre for each in scales])[:, None]
        self._spreads = np.array([each.spread for each in scales])[:, None]
        self._knots = [np.array(each.knots) for each in scales]
        ranks = {n: np.linspace(0, 1, n) for n in set(map(len, self._knots))}
        self._ranks = [ranks[len(knots)] for knots in self._knots]
        # A word for a gap is one, unless training had it as a category.
        self._lookups = [
            Lookup((*parts.GAP_WORDS, *each.words, *each.rare)) for each in encoding.categories
        ]

    def check(self, schema: pa.Schema) -> None:
        """Refuses a type that cannot be read as the column was in training. Text and floats pass,
        since a column of nothing but gaps often comes as those."""
        types = {
            (own, *path[1:]): kinds.plain_type(kind)
            for own, name in self._columns.items()
            for path, kind in parts.members((name,), schema.field(name).type)
        }
        for each in self.encoding.columns:
            kind = types.get(each.path, types.get(each.path[:1]))
            if kind is None:
                raise DataError(f"column {each.name!r} is missing: its struct has no such member")
            if not (pa.types.is_floating(kind) or pa.types.is_null(kind) or kinds.is_text(kind)):
                _require_type(each, kind)

    def encode(self, batch: pa.RecordBatch, faults: Faults) -> NDArray[Any]:
        """A (width, rows) matrix. Its draws are left to the caller."""
        encoding, count = self.encoding, len(self._knots)
        result = np.zeros((encoding.width, len(batch)), np.float32)
        if count:
            values = np.vstack([self._numbers(batch, each, faults) for each in encoding.numbers])
            for i, (knots, ranks) in enumerate(zip(self._knots, self._ranks, strict=True)):
                result[count + i] = np.interp(values[i], knots, ranks)
            with np.errstate(over="ignore"):
                distances = ((values - self._centres) / self._spreads).clip(-1e9, 1e9)
            result[:count] = distances / np.sqrt(1 + (distances / _SOFT_BOUND) ** 2)
            result[count : 2 * count][np.isnan(values)] = 0.5
        for i, (each, start) in enumerate(zip(encoding.categories, encoding.starts, strict=False)):
            found, gaps = self._find(batch, i)
            rows = np.where((found >= 0) & (found < len(each.words)), start + 1 + found, i)
            result[2 * count + i] = np.where(gaps & each.gaps, start, rows)
        return result

    def unseen(self, batch: pa.RecordBatch) -> Counter[str]:
        """For each column, the rows with a category that training did not have, or else with text
        that cannot be read as its numbers or dates."""
        counts: Counter[str] = Counter()
        for i, each in enumerate(self.encoding.categories):
            found, gaps = self._find(batch, i)
            counts[each.name] += int(((found < 0) & ~gaps).sum())
        for column in self.encoding.numbers:
            if column.name not in counts and column.kind in ("number", "time"):
                counts[column.name] = _unreadable(self._values(batch, column), column)
        return +counts

    def _values(self, batch: pa.RecordBatch, column: Numbers | Categories) -> pa.Array:
        values = parts.member(batch.column(self._columns[column.path[0]]), column.path)
        if not _suits(column, values.type):
            if not pc.all(values.is_null(nan_is_null=True), min_count=0).as_py():
                _require_type(column, values.type)
            return pa.nulls(len(values))
        return values

    def _numbers(self, batch: pa.RecordBatch, column: Numbers, faults: Faults) -> NDArray[Any]:
        values, title = self._values(batch, column), f"column {column.name!r}"
        if column.kind == "number":
            return parts.numbers(values, column.decimal)
        places = [scale.place for scale in column.scales]
        if column.kind == "tags":
            return parts.tagged(values, column.tags)[places]
        if column.kind == "time":
            return time_parts(values, column.zone, column.day_first)[places]
        matrix, lengths = parts.lists(values, title, max(places) + 1)
        if column.length and (rows := np.flatnonzero(~np.isin(lengths, (0, column.length)))).size:
            problem = f"expected {column.length} values, as in training, got {lengths[rows[0]]}"
            faults.about(title)(rows, problem)
        return matrix[places]

    def _find(self, batch: pa.RecordBatch, i: int) -> tuple[NDArray[Any], NDArray[Any]]:
        """Each row's place among the words and then the rare ones, or less than 0; and the gaps."""
        values = self._values(batch, self.encoding.categories[i])
        if kinds.is_text(values.type):
            values = parts.respelled(parts.words(values), self.encoding.categories[i].words)
        found = self._lookups[i].find(values)
        gaps = np.asarray(values.is_null(nan_is_null=True))
        gaps = gaps | ((found >= 0) & (found < len(parts.GAP_WORDS)))
        return np.where(gaps, -1, found - len(parts.GAP_WORDS)), gaps


def _unreadable(values: pa.Array, column: Numbers) -> int:
    if not kinds.is_text(values.type):
        return 0
    texts = parts.without_gaps(parts.words(values))
    if column.kind == "time":
        return int(np.isnan(time_parts(texts, column.zone, column.day_first)[0]).sum())
    return int(np.isnan(parts.numbers(texts)).sum())


def _suits(column: Numbers | Categories, kind: pa.DataType) -> bool:
    if isinstance(column, Categories):
        return can_look_up(kind)
    found = parts.kind_of(kind)
    if column.kind == "tags":  # whose lists lose their type if all are empty
        return found == "tags" or (found == "list" and pa.types.is_null(kinds.layout(kind)[1]))
    return found == column.kind or (found == "text" and column.kind != "list")


def _require_type(column: Numbers | Categories, kind: pa.DataType) -> None:
    if not _suits(column, kind):
        expected = "categories" if isinstance(column, Categories) else _NOUNS[column.kind]
        raise DataError(
            f"column {column.name!r}: expected {expected}, as in training, got type {kind}"
        )


def unseen_message(counts: Counter[str]) -> str:
    listed = ", ".join(f"{count:,} in {name!r}" for name, count in counts.most_common(10))
    return (
        f"{counts.total():,} values are categories that training never saw, or numbers or dates "
        f"that cannot be read, and were scored as unseen or missing: {listed}"
        + ", ..."
        * (len(counts) > 10)
    )
