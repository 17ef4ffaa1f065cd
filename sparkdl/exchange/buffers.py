"""The layout of the flat buffers, on which both ends agree before they connect."""

import functools
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparkdl import _checks

Array = NDArray[Any]
Span = tuple[int, int]  # start and stop

SLICE_BYTES = 128 * 1024  # stays in cache between the socket and the sum


@dataclass(frozen=True)
class Segment:
    """A part of the flat buffer that has a gradient."""

    offset: int
    size: int
    row_width: int = 0  # above 0: a table, whose gradient travels as (indices, rows)
    updated_whole: bool = False  # a table whose other rows change too

    @property
    def stop(self) -> int:
        return self.offset + self.size


@dataclass(frozen=True)
class Buffers:
    """`size` weights, of which only the first `changing` change from step to step."""

    dtype: str
    size: int
    segments: tuple[Segment, ...]
    changing: int

    def __post_init__(self) -> None:
        _checks.choice("dtype", self.dtype, ("float32", "float64"))
        _checks.integer("changing", self.changing, 0, self.size)
        reached = 0
        for index, segment in enumerate(self.segments):
            name = f"segments[{index}]"
            if not reached <= segment.offset <= segment.stop <= self.changing:
                _checks.refuse(name, f"a part of [{reached}, {self.changing})", segment)
            if segment.row_width < 0 or segment.size % (segment.row_width or 1):
                _checks.refuse(name, "a whole number of rows", segment)
            reached = segment.stop

    @property
    def itemsize(self) -> int:
        return np.dtype(self.dtype).itemsize

    @functools.cached_property
    def tables(self) -> dict[int, Segment]:
        """The segments of rows, by their index."""
        return {index: each for index, each in enumerate(self.segments) if each.row_width}

    def dense_gradient(self) -> list[Span]:
        """The dense segments, with neighbours joined."""
        spans: list[Span] = []
        for segment in self.segments:
            if not segment.row_width:
                joins = spans and spans[-1][1] == segment.offset
                spans.append((spans.pop()[0] if joins else segment.offset, segment.stop))
        return spans

    def dense_weights(self, tables: Collection[Segment]) -> list[Span]:
        """All that changes, apart from these tables."""
        starts = [0, *(table.stop for table in tables)]
        stops = [*(table.offset for table in tables), self.changing]
        return list(zip(starts, stops, strict=True))


def views(array: Array, spans: list[Span]) -> list[Array]:
    return [array[start:stop] for start, stop in spans]


def slices(array: Array, spans: list[Span]) -> list[Array]:
    """The spans of `array`, cut into views of at most SLICE_BYTES."""
    step = SLICE_BYTES // array.itemsize
    return [
        view[at : at + step] for view in views(array, spans) for at in range(0, len(view), step)
    ]
