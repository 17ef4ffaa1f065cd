"""How far a field's values range, and how far float32 moves them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparkdl.data.cells import Cells


def unseen(size: int) -> NDArray[Any]:
    """Three rows with a column for each place: minus the least value, the greatest, and the
    greatest rounding error. Each is a maximum, so the order of the rows cannot show."""
    return np.full((3, size), -np.inf)


def widen(
    ranges: NDArray[Any], cells: Cells, doubles: NDArray[Any], valid: NDArray[Any], fill: float
) -> None:
    """Takes in the valid rows of a column whose values are `doubles`, and whose gaps are `fill`."""
    rows, width = int(valid.sum()), ranges.shape[1]
    kept = slice(None) if valid.all() else np.repeat(valid, cells.counts)
    values = doubles[kept]
    errors = np.abs(values - values.astype(np.float32))
    if len(values) == rows * width:
        matrix, errors = values.reshape(rows, width), errors.reshape(rows, width)
        np.maximum(ranges, [-matrix.min(0), matrix.max(0), errors.max(0)], out=ranges)
        return
    places = cells.places()[kept]
    for row, figures in zip(ranges, (-values, values, errors), strict=True):
        np.maximum.at(row, places, figures)
    has_gaps = np.bincount(places, minlength=width) < rows
    np.maximum(ranges, np.array([[-fill], [fill], [0]]), out=ranges, where=has_gaps)
