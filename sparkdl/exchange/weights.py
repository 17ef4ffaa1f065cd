"""The weights on their way from the driver to the workers."""

import enum

import numpy as np

from sparkdl.exchange.buffers import Array, Buffers, Segment, Span, slices, views
from sparkdl.exchange.connection import Connection
from sparkdl.exchange.frames import Kind, Stamp, bad_frame, expect, pack
from sparkdl.exchange.rows import Indices, SparseRows, pack_rows, read_rows, union


class Extent(enum.IntEnum):
    """How much a frame of weights holds; it is the frame's flags."""

    TOUCHED = 0  # what changes, but of each table only some rows
    ALL = 1


def _spans(buffers: Buffers) -> dict[int, list[Span]]:
    return {
        Extent.TOUCHED: buffers.dense_weights(),
        Extent.ALL: [(0, buffers.size)],
    }


def _matrix(weights: Array, table: Segment) -> Array:
    return weights[table.offset : table.stop].reshape(-1, table.row_width)


class WeightSource:
    """The driver's weights, and which of them the workers lack."""

    def __init__(self, buffers: Buffers, weights: Array) -> None:
        self._views = {extent: views(weights, spans) for extent, spans in _spans(buffers).items()}
        self._tables = {index: _matrix(weights, table) for index, table in buffers.tables.items()}
        self._touched: dict[int, Indices] = {}
        self._extent = Extent.ALL

    def touch(self, rows: dict[int, SparseRows]) -> None:
        for index, (indices, _) in rows.items():
            earlier = self._touched.get(index)
            self._touched[index] = indices if earlier is None else union(earlier, indices)

    def touch_all(self) -> None:
        self._extent = Extent.ALL

    def take(self, stamp: Stamp) -> list[bytes | Array]:
        """The frame that brings the workers up to date."""
        parts: list[bytes | Array] = [pack(Kind.WEIGHTS, stamp, flags=self._extent)]
        parts += self._views[self._extent]
        if self._extent is Extent.TOUCHED:
            for index, matrix in self._tables.items():
                indices = self._touched.get(index, np.empty(0, np.int64))
                parts += pack_rows((indices, matrix.take(indices, axis=0)))
        self._extent, self._touched = Extent.TOUCHED, {}
        return parts


class WeightCopy:
    """A worker's own copy of the weights."""

    def __init__(self, buffers: Buffers, weights: Array) -> None:
        self._weights = weights
        self._tables = list(buffers.tables.values())
        self._slices = {extent: slices(weights, spans) for extent, spans in _spans(buffers).items()}

    def update(self, stamp: Stamp, source: Connection, onward: Connection | None) -> None:
        """Read a frame of weights, passing each slice on as soon as it is here."""
        extent = expect(source, stamp, Kind.WEIGHTS).flags
        if extent not in self._slices:
            raise bad_frame("an extent", extent, source.peer)
        if onward:
            onward.send(pack(Kind.WEIGHTS, stamp, flags=extent))
        for part in self._slices[extent]:
            source.fill(part)
            if onward:
                onward.send(part)
        for table in self._tables if extent == Extent.TOUCHED else ():
            indices, values = rows = read_rows(source, table, self._weights.dtype.name)
            if onward:
                onward.send(*pack_rows(rows))
            _matrix(self._weights, table)[indices] = values
