"""Checked rows in their compact form. A field's row is one or more blocks, side by side."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

# A row this full is kept whole: at most twice its bytes, and several times faster to write out.
_FULL_ENOUGH = 0.25

Fill = float | NDArray[Any]  # for the gaps in a row: one value, or one for each place


@dataclass(frozen=True)
class Dense:
    matrix: NDArray[Any]  # (rows, width)

    @property
    def width(self) -> int:
        return int(self.matrix.shape[1])

    def write(self, out: NDArray[Any]) -> None:
        out[...] = self.matrix


@dataclass(frozen=True)
class Sparse:
    """Rows that are mostly `fill`: sparse vectors, and short lists that are to be padded.

    The rows marked `whole` are in `matrix`. Row r of the others has the next `counts[r]` of
    `places` and `values`.
    """

    whole: NDArray[Any]
    matrix: NDArray[Any]
    counts: NDArray[Any]
    places: NDArray[Any]
    values: NDArray[Any]
    fill: Fill

    @property
    def width(self) -> int:
        return int(self.matrix.shape[1])

    def write(self, out: NDArray[Any]) -> None:
        if len(self.matrix) == len(out):
            out[...] = self.matrix
            return
        out[~self.whole] = self.fill
        out[self.whole] = self.matrix
        out[np.repeat(np.arange(len(out)), self.counts), self.places] = self.values


Block = Dense | Sparse


def scatter(
    counts: NDArray[Any], places: NDArray[Any], values: NDArray[Any], width: int, fill: Fill
) -> NDArray[Any]:
    """The (rows, width) matrix in which row r has the next `counts[r]` values at their places."""
    matrix = np.full((len(counts), width), fill, dtype=values.dtype)
    matrix.ravel()[np.repeat(np.arange(len(counts)) * width, counts) + places] = values
    return matrix


def compress(
    counts: NDArray[Any], places: NDArray[Any], values: NDArray[Any], width: int, fill: Fill
) -> Sparse:
    """The same rows as `scatter` gives. Each row's form depends on that row alone."""
    whole = counts >= _FULL_ENOUGH * width
    taken = np.repeat(whole, counts)
    matrix = scatter(counts[whole], places[taken], values[taken], width, fill)
    rest = places[~taken].astype(np.min_scalar_type(width))
    return Sparse(whole, matrix, np.where(whole, 0, counts), rest, values[~taken], fill)


def entries(
    counts: NDArray[Any], places: NDArray[Any], values: NDArray[Any], width: int, fill: Fill
) -> Sparse:
    """What `compress` gives when no row is kept whole."""
    whole, matrix = np.zeros(len(counts), np.bool_), np.empty((0, width), values.dtype)
    return Sparse(whole, matrix, counts, places.astype(np.min_scalar_type(width)), values, fill)


def uncompressed(matrix: NDArray[Any], fill: Fill) -> Sparse:
    """What `compress` gives when every row is full."""
    rows, width = matrix.shape
    places = np.empty(0, dtype=np.min_scalar_type(width))
    counts = np.zeros(rows, dtype=np.int64)
    return Sparse(np.ones(rows, dtype=np.bool_), matrix, counts, places, matrix[:0].ravel(), fill)


def write(blocks: Sequence[Block], out: NDArray[Any]) -> None:
    """Writes the blocks side by side into `out`, which is C-contiguous with rows first."""
    flat, start = out.reshape(len(out), -1), 0
    for block in blocks:
        block.write(flat[:, start : start + block.width])
        start += block.width
