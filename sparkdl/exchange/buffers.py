"""The layout of the flat buffers, on which both ends agree before they connect."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparkdl import _checks

Array = NDArray[Any]
Span = tuple[int, int]  # start and stop

SMALLEST_SLICE, LARGEST_SLICE = 2**17, 2**22  # bytes
_SLICES = 64  # to a gradient, as far as those limits allow


class Table(NamedTuple):
    """A matrix that starts `span`. The rest of that is padding."""

    span: Span
    rows: int
    width: int

    def within(self, weights: Array) -> Array:
        return weights[self.span[0] :][: self.rows * self.width].reshape(self.rows, self.width)


class Slice(NamedTuple):
    """Some dense weights: their place on the driver, in a worker's gradient, and in its copy."""

    driver: slice
    gradient: slice
    copy: slice


@dataclass(frozen=True)
class Buffers:
    """The driver has `size` weights, of which the first `changing` change from step to step.

    A worker's gradient is the `dense` spans end to end, and some rows of each of the `tables`.
    Its copy of the weights is the driver's with the `fetched` tables cut out.
    """

    dtype: str
    size: int
    changing: int
    dense: tuple[Span, ...]
    tables: Mapping[str, Table] = field(default_factory=dict)
    fetched: Mapping[str, Table] = field(default_factory=dict)

    def __post_init__(self) -> None:
        _checks.choice("dtype", self.dtype, ("float32", "float64"))
        _checks.integer("changing", self.changing, 0, self.size)
        tables = {**self.tables, **self.fetched}.values()
        spans = sorted([(0, 0), *self.dense, *(x.span for x in tables), (self.size, self.size)])
        if any(not start <= stop <= following for (start, stop), (following, _) in pairwise(spans)):
            _checks.refuse("spans", f"separate parts of [0, {self.size})", spans)
        for table in tables:
            if table.rows * table.width > table.span[1] - table.span[0]:
                _checks.refuse("tables", "rows that fit their span", table)

    @property
    def itemsize(self) -> int:
        return np.dtype(self.dtype).itemsize

    @property
    def gradient_size(self) -> int:
        return _length(self.dense)

    @property
    def copy_size(self) -> int:
        return self.size - _length(table.span for table in self.fetched.values())

    def slices(self, fine: bool) -> list[Slice]:
        """The dense spans, last first, which is the order in which backward finishes them.

        Fine slices let the stages of a round overlap. Coarse ones take less Python.
        """
        even = 1 << (self.gradient_size * self.itemsize // _SLICES).bit_length()
        size = min(max(even, SMALLEST_SLICE), LARGEST_SLICE) if fine else LARGEST_SLICE
        slices, end = [], self.gradient_size
        for start, stop in self._cut(self.dense, size):
            place = slice(end - (stop - start), end)
            slices.append(Slice(slice(start, stop), place, self._in_copy(start, stop)))
            end = place.start
        return slices

    def others(self, frozen: bool) -> list[tuple[slice, slice]]:
        """What else a worker holds, frozen or changing: its places on the driver and in a copy."""
        low, high = (self.changing, self.size) if frozen else (0, self.changing)
        taken = sorted([*self.dense, *(table.span for table in self.fetched.values())])
        gaps = pairwise([(low, low), *(x for x in taken if low <= x[0] < high), (high, high)])
        parts = self._cut([(before[1], after[0]) for before, after in gaps], LARGEST_SLICE)
        return [(slice(start, stop), self._in_copy(start, stop)) for start, stop in parts]

    def _cut(self, spans: Iterable[Span], size: int) -> list[Span]:
        step = size // self.itemsize
        return [
            (max(end - step, start), end)
            for start, stop in sorted(spans, reverse=True)
            for end in range(stop, start, -step)
        ]

    def _in_copy(self, start: int, stop: int) -> slice:
        gone = _length(each.span for each in self.fetched.values() if each.span[0] < start)
        return slice(start - gone, stop - gone)


def _length(spans: Iterable[Span]) -> int:
    return sum(stop - start for start, stop in spans)
