"""A worker's rows: read once, kept compact, and written out as batches in each epoch's order."""

import copy
import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sparkdl.data.augment import augment
from sparkdl.data.fields import Field
from sparkdl.data.reader import Reader
from sparkdl.data.shuffle import Shuffle
from sparkdl.data.storage import Storage
from sparkdl.data.stores import DenseStore, store_for


class Shard:
    """`digest` follows the rows and their order, and not how they were cut into batches.

    `skipped`, `weightless`, `cut`, `first_skip` and `ranges` are as the `Reader` left them.
    """

    def __init__(
        self,
        fields: Sequence[Field],
        stores: Sequence[Sequence[DenseStore]],
        storage: Storage,
        rows: int,
        reader: Reader | None,
    ) -> None:
        self.rows = rows
        self.skipped = reader.skipped if reader else 0
        self.weightless = reader.weightless if reader else 0
        self.cut = reader.cut if reader else 0
        self.first_skip = reader.first_skip if reader else None
        self.ranges = reader.ranges if reader else {}
        summary = [rows, *((buffer.rows, buffer.checksum) for buffer in storage.buffers)]
        self.digest = hashlib.sha256(repr(summary).encode()).hexdigest()[:32]
        self._fields = fields
        self._stores = stores
        self._storage = storage
        self._shuffle: Shuffle | None = None
        self._closed = False
        self._hand: tuple[int, int, int] | None = None  # see `dealt`

    def dealt(self, count: int) -> list["Shard"]:
        """That many shards, which share this one's storage. The first has its counts and ranges.

        Each `count` rows in turn go one to each, starting at one that keeps step with no pattern.
        """
        if count == 1:
            return [self]
        shards = [copy.copy(self) for _ in range(count)]
        for i, shard in enumerate(shards):
            shard.rows, shard._hand = (
                len(range(i, self.rows, count)),
                (i, count, self.rows // count),
            )
            if i:
                shard.skipped = shard.weightless = shard.cut = 0
                shard.first_skip, shard.ranges = None, {}
        return shards

    def fill(
        self,
        outs: Sequence[NDArray[Any]],
        start: int,
        stop: int,
        order: tuple[int, ...] | None = None,
    ) -> None:
        """Writes rows [start, stop) of an epoch into one C-contiguous array for each field.

        `order` seeds the shuffle and the augmentation. Without it the rows come as they are stored.
        The result depends on the arguments alone, so an epoch can be entered anywhere.
        """
        if self._closed:
            raise ValueError("the shard is closed")
        if not 0 <= start <= stop <= self.rows:
            raise ValueError(f"expected rows within [0, {self.rows}), got [{start}, {stop})")
        if start == stop:
            return
        shuffle = None if order is None else self._shuffle_for(order)
        rows = np.arange(start, stop) if shuffle is None else shuffle.rows(start, stop)
        self._write(outs, self._stored(rows))
        draws = None
        for field, out in zip(self._fields, outs, strict=True):
            if shuffle is not None and field.augment is not None:
                draws = shuffle.draws(start, stop) if draws is None else draws
                augment(field.channels_first(out), field.augment, draws, field.ignore or 0)

    def close(self) -> None:
        self._closed, self._shuffle = True, None
        self._storage.close()

    def __enter__(self) -> "Shard":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _stored(self, rows: NDArray[Any]) -> NDArray[Any]:
        """Where these rows of the shard lie in its storage."""
        if not self._hand:
            return rows
        place, count, whole_turns = self._hand
        first = np.where(rows < whole_turns, rows * 0x9E3779B9 % 2**32 * count >> 32, 0)
        return np.asarray(rows * count + (first + place) % count)

    def _write(self, outs: Sequence[NDArray[Any]], rows: NDArray[Any]) -> None:
        for field, stores, out in zip(self._fields, self._stores, outs, strict=True):
            if out.shape != (wanted := (len(rows), *field.shape)) or not out.flags.c_contiguous:
                raise ValueError(f"expected a C-contiguous array of {wanted}, got {out.shape}")
            flat, left = out.reshape(len(rows), -1), 0
            for store in stores:
                store.write(rows, flat[:, left : left + store.width])
                left += store.width

    def _shuffle_for(self, order: tuple[int, ...]) -> Shuffle:
        if self._shuffle is None or self._shuffle.order != order:
            self._shuffle = Shuffle(self.rows, order)
        return self._shuffle


class ShardBuilder:
    """Checks and stores batches. Past `memory` bytes, rows go to a file in one of `spill_dirs`.

    `ordered` says that rows arrive in the user's order, so that an error can give a row's number.
    """

    def __init__(
        self,
        fields: Sequence[Field],
        *,
        skip_invalid: bool,
        memory: int | None,
        spill_dirs: Sequence[str],
        ordered: bool = False,
        range_fields: Sequence[int] = (),
    ) -> None:
        self._fields = tuple(fields)
        self._skip_invalid = skip_invalid
        self._ordered = ordered
        self._range_fields = range_fields
        self._storage = Storage(memory, spill_dirs)
        self._reader: Reader | None = None
        self._sources: list[list[DenseStore]] = []
        self._rows = 0

    def add(self, batch: pa.RecordBatch | pa.Table) -> None:
        """After an error the builder has let go of its rows, and is of no further use."""
        try:
            self._add(batch)
        except BaseException:
            self._storage.close()
            raise

    def finish(self) -> Shard:
        for buffer in self._storage.buffers:
            buffer.seal()
        reader = self._reader
        stores = [self._sources[i] for i in reader.source_of] if reader and self._rows else []
        return Shard(self._fields, stores, self._storage, self._rows, reader)

    def _add(self, batch: pa.RecordBatch | pa.Table) -> None:
        self._reader = self._reader or Reader(
            batch.schema,
            self._fields,
            skip_invalid=self._skip_invalid,
            ordered=self._ordered,
            range_fields=self._range_fields,
        )
        for valid, sources in self._reader.read(batch):
            kept = int(valid.sum())
            self._rows += kept
            if not kept:
                continue
            self._sources = self._sources or [
                [store_for(self._storage, block) for block in blocks] for blocks in sources
            ]
            for stores, blocks in zip(self._sources, sources, strict=True):
                for store, block in zip(stores, blocks, strict=True):
                    store.append(block)
            self._storage.keep_to_budget()
