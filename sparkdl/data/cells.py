"""A column of scalars, lists, tensors or ML vectors, laid out as one run of values."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sparkdl.data import kinds
from sparkdl.data.faults import Report, show

_SPARSE, _DENSE = 0, 1  # VectorUDT's `type`


@dataclass(frozen=True)
class Cells:
    """Row r has the shape `shapes[r]`, and owns the next `counts[r]` of `values`.

    `indices` gives each value's place in its row. Without it, a row's values are its first ones.
    """

    values: pa.Array
    counts: NDArray[Any]
    shapes: NDArray[Any]
    indices: NDArray[Any] | None = None

    def places(self) -> NDArray[Any]:
        return ranges(0, self.counts) if self.indices is None else self.indices

    def rows_of(self, elements: NDArray[Any]) -> NDArray[Any]:
        return _owners(self.counts, elements)

    def locate(self, element: int) -> str:
        """Words to follow a value, for where in its row it is."""
        return f" at element {self.places()[element]}" if self.shapes.shape[1] else ""


def ranges(starts: NDArray[Any] | int, counts: NDArray[Any]) -> NDArray[Any]:
    """arange(start, start + count) for each pair, joined."""
    result = np.repeat(starts + counts - np.cumsum(counts), counts)
    result += np.arange(len(result))
    return result


def flatten(column: pa.Array, report: Report) -> Cells:
    """Reports nulls at any depth, ragged lists and malformed vectors."""
    column = kinds.plain(column)
    if column.null_count:
        report(np.flatnonzero(_is_null(column)), "expected a value, got null")
    cells = _vectors(column, report) if kinds.is_vector(column.type) else _lists(column, report)
    if cells.values.null_count:
        nulls = np.flatnonzero(_is_null(cells.values))
        report(cells.rows_of(nulls), f"expected a value, got null{cells.locate(nulls[0])}")
    return cells


def _lists(array: pa.Array, report: Report) -> Cells:
    counts = np.ones(len(array), dtype=np.int64)
    shapes = np.empty((len(array), 0), dtype=np.int64)
    while kinds.is_list(array.type):
        lengths = _integers(pc.list_value_length(array), 0)
        bounds = np.append(0, np.cumsum(counts))
        axis = np.where(counts > 0, np.append(lengths, 0)[bounds[:-1]], 0)
        _report_null_lists(array, counts, report)
        ragged = np.flatnonzero(lengths != np.repeat(axis, counts))
        if ragged.size:
            rows = _owners(counts, ragged)
            found = f"{axis[rows[0]]} and {lengths[ragged[0]]}"
            report(rows, f"expected inner lists of one length, got ragged ones of {found}")
        shapes = np.column_stack([shapes, axis])
        counts = np.diff(np.append(0, np.cumsum(lengths))[bounds])
        array = kinds.plain(array.flatten())
    if not kinds.is_tensor(array.type):
        return Cells(array, counts, shapes)

    _report_null_lists(array, counts, report)
    kind, values = array.type, kinds.plain(array.storage.flatten())
    if kind.permutation:
        stored = np.arange(len(values)).reshape(-1, *kind.shape)
        values = values.take(stored.transpose(0, *np.add(kind.permutation, 1)).ravel())
    nulls = np.bincount(_owners(counts, np.flatnonzero(_is_null(array))), minlength=len(counts))
    axes = np.tile(np.array(kinds.layout(kind)[0], dtype=np.int64), (len(counts), 1))
    return Cells(values, (counts - nulls) * math.prod(kind.shape), np.hstack([shapes, axes]))


def _report_null_lists(array: pa.Array, counts: NDArray[Any], report: Report) -> None:
    if array.null_count:
        report(_owners(counts, np.flatnonzero(_is_null(array))), "expected a list, got null")


def _vectors(array: pa.Array, report: Report) -> Cells:
    members = dict(zip((member.name for member in array.type), array.flatten(), strict=True))
    forms, sizes, index_lists = members["type"], members["size"], members["indices"]
    cells = _lists(members["values"], report)
    form = _integers(forms, -1)
    if (rows := np.flatnonzero((form != _SPARSE) & (form != _DENSE))).size:
        report(rows, f"expected a vector of type 0 or 1, got type {show(forms[rows[0]])}")
    sparse = form == _SPARSE
    if not sparse.any():
        return cells

    size = np.where(sparse, _integers(sizes, -1), cells.counts)
    if (rows := np.flatnonzero(size < 0)).size:
        report(rows, f"expected a sparse vector's size, got {show(sizes[rows[0]])}")
    index_counts = _integers(pc.list_value_length(index_lists), 0)
    if (rows := np.flatnonzero(sparse & (index_counts != cells.counts))).size:
        found = f"{index_counts[rows[0]]} indices and {cells.counts[rows[0]]} values"
        report(rows, f"expected a sparse vector with an index for each value, got {found}")
        sparse[rows] = False

    given = _integers(index_lists.flatten(), -1)[np.repeat(sparse, index_counts)]
    indices = ranges(0, cells.counts)
    indices[np.repeat(sparse, cells.counts)] = given
    owners = np.repeat(np.arange(len(array)), cells.counts)
    if (wrong := np.flatnonzero((indices < 0) | (indices >= size[owners]))).size:
        allowed = f"0 to {size[owners[wrong[0]]] - 1}"
        report(owners[wrong], f"expected sparse indices from {allowed}, got {indices[wrong[0]]}")
    if (wrong := np.flatnonzero((np.diff(indices) <= 0) & (np.diff(owners) == 0))).size:
        found = f"{indices[wrong[0] + 1]} after {indices[wrong[0]]}"
        report(owners[wrong], f"expected rising sparse indices, got {found}")
    return Cells(cells.values, cells.counts, size[:, None], indices)


def _owners(counts: NDArray[Any], elements: NDArray[Any]) -> NDArray[Any]:
    return np.searchsorted(np.cumsum(counts), elements, side="right")


def _is_null(array: pa.Array) -> NDArray[Any]:
    return np.asarray(array.is_null())


def _integers(array: pa.Array, null: int) -> NDArray[Any]:
    array = array.cast(pa.int64())
    return np.asarray(array.fill_null(null) if array.null_count else array)
