"""One block's place in a shard: batches of it are appended, and any rows are written out."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparkdl.data.blocks import Block, Dense, Sparse
from sparkdl.data.storage import Storage

_WHOLE = -1  # in place of a count


class DenseStore:
    def __init__(self, storage: Storage, first: Block) -> None:
        self.width = first.width
        self._matrix = storage.buffer(first.matrix.dtype, first.width)

    def append(self, block: Block) -> None:
        self._matrix.widen(block.matrix.dtype)  # a 16-bit image may follow 8-bit ones
        self._matrix.append(block.matrix)

    def write(self, rows: NDArray[Any], out: NDArray[Any]) -> None:
        self._matrix.take_into(rows, out)


class SparseStore(DenseStore):
    """The index has, for each row, where it starts and its count of entries.

    A whole row starts at a row of the matrix, and any other at one of the places and values.
    """

    def __init__(self, storage: Storage, first: Sparse) -> None:
        super().__init__(storage, first)
        self._fill = first.fill
        self._index = storage.buffer(np.int64, 2)
        self._places = storage.buffer(first.places.dtype)
        self._values = storage.buffer(first.values.dtype)

    def append(self, block: Block) -> None:
        assert isinstance(block, Sparse)
        in_matrix = self._matrix.rows + np.cumsum(block.whole) - 1
        in_values = self._values.rows + np.cumsum(block.counts) - block.counts
        starts = np.where(block.whole, in_matrix, in_values)
        self._index.append(np.column_stack([starts, np.where(block.whole, _WHOLE, block.counts)]))
        self._places.append(block.places)
        self._values.append(block.values)
        super().append(block)

    def write(self, rows: NDArray[Any], out: NDArray[Any]) -> None:
        if self._matrix.rows == self._index.rows:
            super().write(rows, out)
            return
        starts, counts = self._index.take(rows).T
        whole, counts = counts == _WHOLE, np.maximum(counts, 0)
        places = self._places.take_runs(starts, counts).ravel()
        values = self._values.take_runs(starts, counts).ravel()
        matrix = self._matrix.take(starts[whole])
        Sparse(whole, matrix, counts, places, values, self._fill).write(out)


def store_for(storage: Storage, first: Block) -> DenseStore:
    return DenseStore(storage, first) if isinstance(first, Dense) else SparseStore(storage, first)
