"""Some rows of a table: their sum, and their form on the wire (count, indices, values)."""

import numpy as np
from numpy.typing import NDArray

from sparkdl.exchange.buffers import Array, Table
from sparkdl.exchange.compression import encoded, read_values
from sparkdl.exchange.frames import bad_frame
from sparkdl.exchange.stream import Reading, Stream

Indices = NDArray[np.int64]
SparseRows = tuple[Indices, Array]  # sorted unique indices, and their (n, width) values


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


def put_rows(stream: Stream, rows: SparseRows, compressed: bool) -> None:
    indices, values = rows
    stream.put(len(indices).to_bytes(8, "little"), indices, encoded(values, compressed))


def read_rows(stream: Stream, table: Table, dtype: str, compressed: bool) -> Reading[SparseRows]:
    count = int.from_bytes((yield from stream.read(8)), "little")
    if count > table.rows:
        raise bad_frame(f"at most {table.rows} rows", count, stream.peer)
    indices, values = np.empty(count, np.int64), np.empty((count, table.width), dtype)
    yield from stream.fill(indices)
    check_indices(indices, table, stream.peer)
    yield from read_values(stream, values, compressed)
    return indices, values


def check_indices(indices: Array, table: Table, peer: int | None) -> None:
    if indices.dtype == np.int64 and indices.ndim == 1:
        inside = not len(indices) or (indices[0] >= 0 and indices[-1] < table.rows)
        if inside and (indices[1:] > indices[:-1]).all():
            return
    raise bad_frame(f"sorted unique indices in [0, {table.rows})", f"{indices!s:.200}", peer)
