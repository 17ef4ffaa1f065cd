"""Rows that each pair a query with an item. Both are known by a hash of their values.

A shard counts its own items. Its rows are the only negatives that its batches have, so these counts
are exactly the frequencies that the contrastive loss corrects for.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sparkdl._losses.contrastive import COUNT, ITEM, QUERY
from sparkdl.data.fields import Field
from sparkdl.data.shard import Shard, ShardBuilder
from sparkdl.graph import Array

_VALUES_AT_ONCE = 2**20
_MIXED = (0,)  # the order of rows outside training


@dataclass(frozen=True)
class PairField(Field):
    """The loss's `PAIR`. It is read from no column, but made from the fields before it.

    `sides` has the places that make up the query, and the item, in a row of all of those joined.
    """

    sides: Sequence[Array] = field(default=(), compare=False)


class PairShard(Shard):
    """Takes over a shard of the other fields. Its own is number `position`."""

    def __init__(self, rest: Shard, position: int, sides: Sequence[Array]) -> None:
        vars(self).update(vars(rest))
        self._position = position
        self._hashes = self._storage.buffer(np.int64, 2)
        step = max(1, _VALUES_AT_ONCE // sum(each.size for each in self._fields))
        counter = _Counter()
        for start in range(0, self.rows, step):
            rows = min(step, self.rows - start)
            tensors = [np.empty((rows, *each.shape), each.dtype) for each in self._fields]
            rest.fill(tensors, start, start + rows)
            words = np.hstack([_words(each) for each in tensors[:position]])
            hashes = np.column_stack([_hashed(words[:, side]) for side in sides])
            counter.add(hashes[:, ITEM])
            self._hashes.append(hashes)
            self._storage.keep_to_budget()
        self._hashes.seal()
        self._items, self._counts = counter.totals()

    def fill(
        self, outs: Sequence[Array], start: int, stop: int, order: tuple[int, ...] | None = None
    ) -> None:
        """Without `order` the rows are still mixed, since sorted ones are poor negatives."""
        pair, others = outs[self._position], [*outs[: self._position], *outs[self._position + 1 :]]
        if start == stop:
            return
        if order is None:
            rows = self._stored(self._shuffle_for(_MIXED).rows(start, stop))
            self._write(others, rows)
        else:
            super().fill(others, start, stop, order)
            rows = self._stored(self._shuffle_for(order).rows(start, stop))
        pair[:, :COUNT] = self._hashes.take(rows)
        pair[:, COUNT] = self._counts[self._items.searchsorted(pair[:, ITEM])]

    def pairs_of(self, queries: Array) -> Array:
        """The hashes of the rows that have one of these queries."""
        found = [each[np.isin(each[:, QUERY], queries)] for each in self._all_hashes()]
        return np.vstack([np.empty((0, 2), np.int64), *found])

    def _all_hashes(self) -> Iterator[Array]:
        for start in range(0, self.rows, _VALUES_AT_ONCE):
            rows = np.arange(start, min(start + _VALUES_AT_ONCE, self.rows))
            yield self._hashes.take(self._stored(rows))


class PairBuilder(ShardBuilder):
    """For fields of which one is a `PairField`."""

    def __init__(self, fields: Sequence[Field], **options: Any) -> None:
        super().__init__([each for each in fields if not isinstance(each, PairField)], **options)
        self._pair = next((i, x.sides) for i, x in enumerate(fields) if isinstance(x, PairField))

    def finish(self) -> Shard:
        return PairShard(super().finish(), *self._pair)


class _Counter:
    """Its memory follows the distinct values. Parts are merged whenever they have doubled."""

    def __init__(self) -> None:
        self._parts = [(np.empty(0, np.int64), np.empty(0, np.int64))]
        self._waiting = 0

    def add(self, values: Array) -> None:
        self._parts.append(np.unique(values, return_counts=True))
        self._waiting += len(self._parts[-1][0])
        if self._waiting > len(self._parts[0][0]):
            self._parts, self._waiting = [self.totals()], 0

    def totals(self) -> tuple[Array, Array]:
        values, counts = map(np.concatenate, zip(*self._parts, strict=True))
        distinct, places = np.unique(values, return_inverse=True)
        return distinct, np.bincount(places, counts, len(distinct)).astype(np.int64)


def _words(tensor: Array) -> Array:
    """Adding zero makes 0.0 of -0.0."""
    return (tensor + 0).reshape(len(tensor), -1).view(f"u{tensor.itemsize}").astype(np.uint64)


def _hashed(words: Array) -> Array:
    """Each step can be undone, so two rows that differ in one word never collide."""
    factors = np.random.PCG64(0).random_raw(words.shape[1] + 1) | np.uint64(1)
    total = (words ^ words >> np.uint64(32)) @ factors[1:]
    return np.asarray((total ^ total >> np.uint64(32)) * factors[0]).view(np.int64)
