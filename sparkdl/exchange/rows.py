"""Some rows of a table: their sum, and their form on the wire (count, indices, values)."""

import numpy as np
from numpy.typing import NDArray

from sparkdl import _checks
from sparkdl.exchange.buffers import Array, Buffers, Segment
from sparkdl.exchange.connection import Connection
from sparkdl.exchange.frames import bad_frame

Indices = NDArray[np.int64]
SparseRows = tuple[Indices, Array]  # sorted unique indices, and their (n, row_width) values


def no_rows(table: Segment, dtype: str) -> SparseRows:
    return np.empty(0, np.int64), np.empty((0, table.row_width), dtype)


def union(first: Indices, second: Indices) -> Indices:
    """Like np.union1d, but in linear time: a stable sort only has to merge two sorted runs."""
    both = np.concatenate((first, second))
    both.sort(kind="stable")
    distinct = np.ones(len(both), bool)
    np.not_equal(both[1:], both[:-1], out=distinct[1:])
    return both[distinct]


def add_rows(first: SparseRows, second: SparseRows) -> SparseRows:
    if not len(first[0]) or not len(second[0]):
        return first if len(first[0]) else second
    indices = union(first[0], second[0])
    # -0.0 + x is x for every x, so a row that only one side has keeps its bits.
    values = np.full((len(indices), first[1].shape[1]), -0.0, first[1].dtype)
    values[indices.searchsorted(first[0])] = first[1]
    places = indices.searchsorted(second[0])
    values[places] = values.take(places, axis=0) + second[1]
    return indices, values


def checked_rows(given: dict[int, SparseRows], buffers: Buffers) -> list[SparseRows]:
    """A caller's rows for each table in order, ready to send. A table left out has none."""
    tables = buffers.tables
    if not given.keys() <= tables.keys():
        _checks.refuse("rows", f"keys among the tables {list(tables)}", list(given))
    result = []
    for index, table in tables.items():
        indices, values = given.get(index) or no_rows(table, buffers.dtype)
        indices = np.ascontiguousarray(indices, np.int64)
        if indices.ndim != 1 or not _select(indices, table):
            _checks.refuse(f"rows[{index}]", _selection(table), indices)
        shape = (len(indices), table.row_width)
        if values.shape != shape:
            _checks.refuse(f"rows[{index}]", f"values of shape {shape}", values.shape)
        result.append((indices, np.ascontiguousarray(values, buffers.dtype)))
    return result


def pack_rows(rows: SparseRows) -> list[bytes | Array]:
    return [len(rows[0]).to_bytes(8, "little"), *rows]


def read_rows(connection: Connection, table: Segment, dtype: str) -> SparseRows:
    count = int.from_bytes(connection.read(8), "little")
    if count * table.row_width > table.size:
        raise bad_frame(f"at most {table.size // table.row_width} rows", count, connection.peer)
    indices, values = np.empty(count, np.int64), np.empty((count, table.row_width), dtype)
    connection.fill(indices)
    if not _select(indices, table):
        raise bad_frame(_selection(table), indices, connection.peer)
    connection.fill(values)
    return indices, values


def _select(indices: Indices, table: Segment) -> bool:
    """Whether the indices rise strictly and all lie in the table."""
    if not len(indices):
        return True
    inside = indices[0] >= 0 and indices[-1] < table.size // table.row_width
    return bool(inside and (indices[1:] > indices[:-1]).all())


def _selection(table: Segment) -> str:
    return f"sorted unique indices in [0, {table.size // table.row_width})"
