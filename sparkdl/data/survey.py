"""One pass over a table's columns. Surveys of its pieces merge, and the result is the same however
the rows were ordered or cut."""

import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sparkdl.data import kinds, parts
from sparkdl.data.faults import DataError
from sparkdl.data.fields import Field
from sparkdl.data.reader import convert
from sparkdl.data.times import time_parts
from sparkdl.model.encoding import Path

MOST_WORDS = 200_000  # that are counted in one column

_VALUES_AT_ONCE = 2**22
_SAMPLED_VALUES, _FEWEST_SAMPLED, _MOST_SAMPLED = 2**21, 2**11, 2**15


@dataclass(frozen=True)
class Leaf:
    """A column, or a member of a struct. `kind` is as `parts.kind_of` says. Its values are counted
    while there are at most `most_words`. A row counts only if it has each `required` leaf, and
    there a text that is among `missing` is none."""

    path: Path
    kind: str
    most_words: int = 0
    required: bool = False
    missing: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return ".".join(self.path)

    def matrix(self, values: pa.Array) -> tuple[NDArray[Any], NDArray[Any] | None]:
        """The (parts, rows) numbers of a time or a list, and the lists' lengths."""
        if self.kind == "time":
            return time_parts(values, None, False), None
        return parts.lists(values, f"column {self.name!r}")


@dataclass(frozen=True)
class Extent:
    """Each part's least and greatest finite value, and how many rows have no gap there."""

    low: NDArray[Any]
    high: NDArray[Any]
    present: NDArray[Any]

    @classmethod
    def of(cls, matrix: NDArray[Any]) -> "Extent":
        finite = np.isfinite(matrix)
        return cls(
            matrix.min(axis=1, where=finite, initial=np.inf),
            matrix.max(axis=1, where=finite, initial=-np.inf),
            (~np.isnan(matrix)).sum(axis=1),
        )

    def __add__(self, other: "Extent") -> "Extent":
        short, long = sorted([self, other], key=lambda each: len(each.low))
        low, high, present, n = (
            long.low.copy(),
            long.high.copy(),
            long.present.copy(),
            len(short.low),
        )
        low[:n], high[:n] = np.minimum(low[:n], short.low), np.maximum(high[:n], short.high)
        present[:n] += short.present
        return Extent(low, high, present)


class Survey:
    """Counts words, finds the extent of numbers, and samples rows. Rows of weight 0 do not count.

    The sample is the distinct rows with the least hashes, and `repeats` is how often each occurs.
    `counts` has None for gaps among its words, and loses a leaf that has too many.
    """

    def __init__(self, leaves: Sequence[Leaf], weight: str | None) -> None:
        self.leaves, self._weight = leaves, weight
        self.rows = self.incomplete = 0
        self.counts: dict[int, Counter[str | None]] = {
            i: Counter() for i, leaf in enumerate(leaves) if leaf.most_words
        }
        self.lengths: dict[int, set[int]] = {}  # of each list's shortest and longest rows
        self.repeats = np.zeros(0, np.int64)
        scalars = (i for i, leaf in enumerate(leaves) if leaf.kind == "number")
        self._scalars = {i: place for place, i in enumerate(scalars)}
        self._extents: dict[int, Extent] = {}  # under -1, of all the scalars together
        self._sample: pa.Table | None = None
        self._hashes = np.zeros(0, np.uint64)

    @property
    def columns(self) -> list[str]:
        weights = [self._weight] if self._weight else []
        return list(dict.fromkeys([*(leaf.path[0] for leaf in self.leaves), *weights]))

    def sampled(self, leaf: int) -> pa.Array:
        assert self._sample is not None
        return self._sample.column(leaf).combine_chunks()

    def extent(self, leaf: int) -> Extent:
        if leaf not in self._scalars:
            return self._extents[leaf]
        whole, at = self._extents[-1], [self._scalars[leaf]]
        return Extent(whole.low[at], whole.high[at], whole.present[at])

    def add(self, batch: pa.RecordBatch) -> None:
        rows, start = self._counted(batch), 0
        while start < len(rows):  # a few rows at first, which show how wide the lists are
            step = max(1, _VALUES_AT_ONCE // self._width) if self.rows else 64
            self._add(rows.slice(start, step))
            start += step

    def merge(self, other: "Survey") -> None:
        self.rows += other.rows
        self.incomplete += other.incomplete
        for i in list(self.counts):
            self._count(i, other.counts.get(i))
        for i, extent in other._extents.items():
            self._extend(i, extent)
        for i, lengths in other.lengths.items():
            self.lengths.setdefault(i, set()).update(lengths)
        if other._sample is not None:
            self._keep(other._sample, other._hashes, other.repeats)

    @property
    def _width(self) -> int:
        return len(self.leaves) + sum(len(x.low) for i, x in self._extents.items() if i >= 0)

    def _add(self, rows: pa.RecordBatch) -> None:
        self.rows += len(rows)
        columns, hashes = rows.columns, np.zeros(len(rows), np.uint64)
        for i, leaf in enumerate(self.leaves):
            if leaf.kind == "text":
                hashes += _hashed(_checksums(columns[i])[None], i)
            elif leaf.kind == "tags":
                nulls = np.where(np.asarray(columns[i].is_null()), np.nan, 0.0)
                columns[i], owners = parts.tags(columns[i])
                sums = np.bincount(owners, np.nan_to_num(_checksums(columns[i])), len(rows))
                hashes += _hashed((sums + nulls)[None], i)
            elif leaf.kind != "number":
                matrix, lengths = leaf.matrix(columns[i])
                self._extend(i, Extent.of(matrix))
                hashes += _hashed(matrix, i)
                if lengths is not None and (lengths := lengths[lengths > 0]).size:
                    self.lengths.setdefault(i, set()).update({lengths.min(), lengths.max()})
        if self._scalars:
            matrix = np.array([parts.numbers(columns[i]) for i in self._scalars])
            self._extend(-1, Extent.of(matrix))
            hashes += _hashed(matrix, len(self.leaves))
        for i in list(self.counts):
            values, counts = pc.value_counts(columns[i]).flatten()
            found: Counter[str | None] = Counter()
            for word, count in zip(
                parts.words(values).to_pylist(), counts.to_pylist(), strict=True
            ):
                found[word] += count
            self._count(i, found)
        if len(self._hashes) >= self._sample_size:
            wanted = hashes <= self._hashes[-1]
            rows, hashes = rows.filter(pa.array(wanted)), hashes[wanted]
        if len(rows):
            self._keep(pa.Table.from_batches([rows]), hashes, np.ones(len(rows), np.int64))

    def _counted(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """The leaves of the rows that count."""
        columns, complete = [], np.ones(len(batch), bool)
        for leaf in self.leaves:
            values = parts.member(batch.column(leaf.path[0]), leaf.path)
            if leaf.required and leaf.kind in ("text", "tags"):
                _refuse_long_labels(values, leaf.name)
            if leaf.kind == "text":
                values = parts.words(values)
                if leaf.missing:
                    complete &= ~np.asarray(pc.is_in(values, pa.array(leaf.missing, values.type)))
            elif values.type == pa.float16():  # which few of Arrow's functions take
                values = pa.array(parts.numbers(values))
            if leaf.required:
                complete &= ~np.asarray(values.is_null(nan_is_null=True))
            columns.append(values)
        self.incomplete += int((~complete).sum())
        if self._weight:
            field = Field((self._weight,), (), "float64", "weight")
            complete &= convert(batch, [field], skip_invalid=False)[0][0] != 0
        rows = pa.RecordBatch.from_arrays(columns, [str(i) for i in range(len(columns))])
        return rows if complete.all() else rows.filter(pa.array(complete))

    def _count(self, leaf: int, more: Counter[str | None] | None) -> None:
        self.counts[leaf].update(more or {})
        if more is None or len(self.counts[leaf]) > self.leaves[leaf].most_words:
            del self.counts[leaf]

    def _extend(self, key: int, extent: Extent) -> None:
        self._extents[key] = self._extents[key] + extent if key in self._extents else extent

    @property
    def _sample_size(self) -> int:
        return min(max(_SAMPLED_VALUES // self._width, _FEWEST_SAMPLED), _MOST_SAMPLED)

    def _keep(self, rows: pa.Table, hashes: NDArray[Any], repeats: NDArray[Any]) -> None:
        if self._sample is not None:
            rows = pa.concat_tables([self._sample, rows])
        hashes, repeats = np.append(self._hashes, hashes), np.append(self.repeats, repeats)
        hashes, firsts, which = np.unique(hashes, return_index=True, return_inverse=True)
        kept = slice(self._sample_size)
        self._sample, self._hashes = rows.take(firsts[kept]), hashes[kept]
        self.repeats = np.bincount(which, repeats).astype(np.int64)[kept]


def _refuse_long_labels(values: pa.Array, name: str) -> None:
    """A class is predicted as it is spelt, so it cannot be cut as a category is."""
    texts = kinds.plain(values.flatten()) if kinds.is_list(values.type) else values
    texts = texts.cast(pa.large_string())
    if len(long := texts.filter(pc.greater(pc.utf8_length(texts), parts.LONGEST_WORD))):
        text = long[0].as_py()
        raise DataError(
            f"column {name!r}: expected labels of at most {parts.LONGEST_WORD} characters, got one "
            f"of {len(text):,} that starts {text[:40]!r}; give the classes shorter names"
        )


def _checksums(texts: pa.Array) -> NDArray[Any]:
    encoded = texts.cast(pa.large_binary()).dictionary_encode()
    sums = np.fromiter(map(zlib.crc32, encoded.dictionary.to_pylist()), np.float64)
    return np.append(sums, np.nan).take(np.asarray(encoded.indices.fill_null(-1)))


def _hashed(matrix: NDArray[Any], salt: int) -> NDArray[Any]:
    """Of each row of (parts, rows) doubles. Gaps add nothing, so padding does not change it."""
    places = np.arange(len(matrix), dtype=np.uint64)[:, None] + np.uint64(
        salt * parts.MOST_PARTS + 1
    )
    bits = matrix.view(np.uint64) + places * np.uint64(0x9E3779B97F4A7C15)
    for factor in 0xBF58476D1CE4E5B9, 0x94D049BB133111EB:
        bits ^= bits >> np.uint64(32)
        bits *= np.uint64(factor)
    bits ^= bits >> np.uint64(32)
    return np.asarray(bits.sum(axis=0, where=~np.isnan(matrix)))
