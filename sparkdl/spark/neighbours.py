"""The executor's side of `top_k`. A task holds a block of queries, and items stream past them."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkdl.data import DataError, Field, convert
from sparkdl.data.faults import show
from sparkdl.engine.nearest import NOBODY, Nearest
from sparkdl.graph import Array
from sparkdl.spark.task import task_threads

# The kinds of row. Queries come first. Items follow in the order of their ids, which breaks ties,
# each after the pairs in which it is excluded.
QUERY, EXCLUDED, ITEM = range(3)

_ITEMS_AT_ONCE, _ROWS_AT_ONCE = 2**12, 2**19
_NEIGHBOURS_AT_ONCE = 2**17


def search(k: int, width: int, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """The batches have the columns `kind`, `query`, `item` and `vector`."""
    queries: list[pa.RecordBatch] = []
    block: _Block | None = None
    for batch in batches:
        if count := int(np.count_nonzero(_kinds(batch) == QUERY)):
            queries.append(batch.slice(0, count))
        if queries and block is None and count < len(batch):
            block = _Block(queries, k, width)
        if block:
            block.add(batch.slice(count))
    if block or queries:
        yield from (block or _Block(queries, k, width)).results()


class _Block:
    """Of the items that have passed, it keeps only the ids of those that some query has chosen."""

    def __init__(self, queries: list[pa.RecordBatch], k: int, width: int) -> None:
        rows, self._width = pa.Table.from_batches(queries), width
        queries.clear()
        self._queries, vectors = self._read(rows, "query")
        counts = pc.value_counts(self._queries)
        if len(counts) < len(rows):
            twice = counts.field("values").filter(pc.greater(counts.field("counts"), 1))[0]
            raise DataError(f"expected each query's id once, got {show(twice)} more often")
        self._nearest = Nearest(vectors, k, task_threads())
        self._ids = [pa.array([], rows["item"].type)]
        self._places = [np.empty(0, np.int64)]  # of those ids
        self._waiting: list[pa.RecordBatch] = []

    def add(self, batch: pa.RecordBatch) -> None:
        self._waiting.append(batch)
        items = sum(np.count_nonzero(_kinds(each) == ITEM) for each in self._waiting)
        if items >= _ITEMS_AT_ONCE or sum(map(len, self._waiting)) >= _ROWS_AT_ONCE:
            self._multiply()

    def results(self) -> Iterator[pa.RecordBatch]:
        if self._waiting:
            self._multiply()
        self._forget()
        nearest, (ids,), (known,) = self._nearest, self._ids, self._places
        step = max(1, _NEIGHBOURS_AT_ONCE // nearest.places.shape[1])
        for start in range(0, len(self._queries), step):
            places, scores = (x[start : start + step] for x in (nearest.places, nearest.scores))
            found = places != NOBODY
            members = [ids.take(known.searchsorted(places[found])), pa.array(scores[found])]
            ends = pa.array(np.append(0, found.sum(axis=1).cumsum()), pa.int32())
            lists = pa.ListArray.from_arrays(
                ends, pa.StructArray.from_arrays(members, ["id", "score"])
            )
            yield pa.record_batch([self._queries.slice(start, step), lists], ["id", "neighbours"])

    def _multiply(self) -> None:
        """Exclusions at the very end may be of the item that comes next, so they wait."""
        rows = pa.Table.from_batches(self._waiting)
        is_item = _kinds(rows) == ITEM
        if not is_item.any():
            last = pc.equal(rows["item"], rows["item"][-1]) if len(rows) else None
            self._waiting = [] if last is None else rows.filter(last).to_batches()
            return
        end = len(rows) - int(is_item[::-1].argmax())
        self._waiting = rows.slice(end).to_batches()
        ids, vectors = self._read(rows if is_item.all() else rows.filter(is_item), "item")
        self._places.append(self._nearest.count + np.arange(len(ids)))
        self._ids.append(ids)
        self._nearest.add(vectors, self._numbered(rows.select(["query", "item"]), ~is_item, ids))
        if sum(map(len, self._ids)) > 2 * self._nearest.places.size:
            self._forget()

    def _numbered(self, rows: pa.Table, excluded: Array, items: pa.Array) -> tuple[Array, Array]:
        if not excluded.any():
            return np.empty(0, np.int64), np.empty(0, np.int64)
        pairs = zip(rows.filter(excluded).columns, (self._queries, items), strict=True)
        row, column = (pc.index_in(x, among).fill_null(-1).to_numpy() for x, among in pairs)
        both = (row >= 0) & (column >= 0)
        return row[both], column[both]

    def _forget(self) -> None:
        places = np.concatenate(self._places)
        chosen = np.isin(places, self._nearest.places)
        self._ids, self._places = [pa.concat_arrays(self._ids).filter(chosen)], [places[chosen]]

    def _read(self, rows: pa.Table, side: str) -> tuple[pa.Array, Array]:
        field = Field(("vector",), (self._width,), "float32")
        (vectors,), _ = convert(rows.select([side, "vector"]), [field], skip_invalid=False)
        return rows[side].combine_chunks(), vectors


def _kinds(rows: pa.RecordBatch | pa.Table) -> Array:
    return np.asarray(rows.column("kind"))
