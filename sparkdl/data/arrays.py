"""NumPy arrays as Arrow batches, so that they take the same path as a table."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sparkdl.data.faults import DataError

_BATCH_BYTES = 16 * 2**20  # bounds the copy of an array that is not contiguous


def arrays_to_batches(columns: Mapping[str, NDArray[Any]]) -> Iterator[pa.RecordBatch]:
    """At least one batch. Axes after the first become fixed-size lists, and masked values null."""
    for name, array in columns.items():
        if array.ndim == 0 or 0 in array.shape[1:]:
            raise DataError(f"column {name!r}: expected rows of values, got shape {array.shape}")
        if array.dtype.kind not in "biufSUTO":
            raise DataError(f"column {name!r}: expected real numbers or text, got {array.dtype}")
    counts = {len(array) for array in columns.values()}
    if len(counts) != 1:
        found = ", ".join(f"{len(array)} in {name!r}" for name, array in columns.items())
        raise DataError(f"expected the same number of rows in each array, got {found or 'none'}")
    return _batches(columns, counts.pop())


def nested(batch: NDArray[Any]) -> pa.Array:
    """A list for each axis of a row."""
    return in_lists(pa.array(batch.ravel()), batch.shape[1:])


def in_lists(values: pa.Array, shape: tuple[int, ...]) -> pa.Array:
    """Rows of this shape, from all of their values in order."""
    for size in reversed(shape):
        offsets = np.arange(0, len(values) + 1, size)
        values = pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), values)
    return values


def _batches(columns: Mapping[str, NDArray[Any]], rows: int) -> Iterator[pa.RecordBatch]:
    step = max(1, _BATCH_BYTES // max(1, sum(array[:1].nbytes for array in columns.values())))
    for start in range(0, max(rows, 1), step):
        arrays = [_to_arrow(name, array[start : start + step]) for name, array in columns.items()]
        yield pa.RecordBatch.from_arrays(arrays, names=list(columns))


def _to_arrow(name: str, array: NDArray[Any]) -> pa.Array:
    flat = np.asarray(array).ravel()
    mask = np.ma.getmaskarray(array).ravel() if np.ma.is_masked(array) else None
    try:
        result = pa.array(_in_arrow_dtype(flat), mask=mask, from_pandas=flat.dtype == object)
    except (pa.ArrowException, UnicodeError, OverflowError) as error:
        raise DataError(f"column {name!r}: expected values of one type: {error}") from None
    for axis in reversed(array.shape[1:]):
        result = pa.FixedSizeListArray.from_arrays(result, axis)
    return result


def _in_arrow_dtype(flat: NDArray[Any]) -> NDArray[Any]:
    if flat.dtype.kind == "S":  # text; as Arrow's binary it would be taken for images
        return np.char.decode(flat, "utf-8")
    if flat.dtype.kind in "TO":
        return flat.astype(object, copy=False)
    if flat.dtype.kind == "f" and flat.itemsize > 8:
        return flat.astype(np.float64)
    return flat.astype(flat.dtype.newbyteorder("="), copy=False)
