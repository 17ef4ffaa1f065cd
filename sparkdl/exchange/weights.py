"""The weights on their way from the driver to the workers."""

import enum

import numpy as np

from sparkdl.exchange.buffers import Array, Buffers, Segment, Span, slices, views
from sparkdl.exchange.connection import Connection
from sparkdl.exchange.frames import Kind, Stamp, bad_frame, expect, pack
from sparkdl.exchange.rows import Indices, SparseRows, pack_rows, read_rows, union


class Extent(enum.IntEnum):
    """How much a frame of weights holds; it is the frame's flags."""

    TOUCHED = 0  # all that changes, which of a sparse table is only some rows
    ALL = 1
    CHOSEN = 2  # the same, but of the tables that are updated whole only the rows asked for


def _in_rows(buffers: Buffers, extent: int) -> dict[int, Segment]:
    """The tables of which such a frame holds only some rows."""
    tables = {} if extent == Extent.ALL else buffers.tables
    return {i: x for i, x in tables.items() if extent == Extent.CHOSEN or not x.updated_whole}


def _spans(buffers: Buffers) -> dict[int, list[Span]]:
    spans: dict[int, list[Span]] = {Extent.ALL: [(0, buffers.size)]}
    for extent in Extent.TOUCHED, Extent.CHOSEN:
        spans[extent] = buffers.dense_weights(_in_rows(buffers, extent).values())
    return spans


def _matrix(weights: Array, table: Segment) -> Array:
    return weights[table.offset : table.stop].reshape(-1, table.row_width)


class WeightSource:
    """The driver's weights, and which of them the workers lack."""

    def __init__(self, buffers: Buffers, weights: Array) -> None:
        self._buffers = buffers
        self._views = {extent: views(weights, spans) for extent, spans in _spans(buffers).items()}
        self._tables = {index: _matrix(weights, table) for index, table in buffers.tables.items()}
        self._touched: dict[int, Indices] = {}
        self._extent = Extent.ALL

    def touch(self, rows: dict[int, SparseRows]) -> None:
        for index, (indices, _) in rows.items():
            if not self._buffers.tables[index].updated_whole:
                earlier = self._touched.get(index)
                self._touched[index] = indices if earlier is None else union(earlier, indices)

    def choose(self, rows: dict[int, Indices]) -> None:
        for index, given in rows.items():
            inside = (given >= 0) & (given < len(self._tables[index]))
            self._touched[index] = np.unique(given[inside])
        if self._extent is Extent.TOUCHED:
            self._extent = Extent.CHOSEN

    def touch_all(self) -> None:
        self._extent = Extent.ALL

    def take(self, stamp: Stamp) -> list[bytes | Array]:
        """The frame that brings the workers up to date."""
        parts: list[bytes | Array] = [pack(Kind.WEIGHTS, stamp, flags=self._extent)]
        parts += self._views[self._extent]
        for index in _in_rows(self._buffers, self._extent):
            indices = self._touched.get(index, np.empty(0, np.int64))
            parts += pack_rows((indices, self._tables[index].take(indices, axis=0)))
        self._extent, self._touched = Extent.TOUCHED, {}
        return parts


class WeightCopy:
    """A worker's own copy of the weights."""

    def __init__(self, buffers: Buffers, weights: Array) -> None:
        self._buffers, self._weights = buffers, weights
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
        for table in _in_rows(self._buffers, extent).values():
            indices, values = rows = read_rows(source, table, self._weights.dtype.name)
            if onward:
                onward.send(*pack_rows(rows))
            _matrix(self._weights, table)[indices] = values
