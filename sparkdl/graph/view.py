"""Arrays that have a shape and a layout, but no memory until a plan is bound."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Shape = tuple[int, ...]


@dataclass(slots=True, eq=False)
class Buffer:
    """Flat memory: `array` if that is given, the plan's own if `kept`, else lent by the arena."""

    size: int
    dtype: np.dtype[Any]
    array: Array | None = None
    kept: bool = False
    replaces: Sequence["Buffer"] = ()  # may take the place of one that nothing reads later

    @property
    def bytes(self) -> int:
        return self.size * self.dtype.itemsize


def dense_strides(shape: Shape, order: Sequence[int] | None = None) -> Shape:
    """The strides of a gapless array whose axes lie in `order`, outermost first."""
    strides, stride = [0] * len(shape), 1
    for axis in reversed(range(len(shape)) if order is None else order):
        strides[axis], stride = stride, stride * shape[axis]
    return tuple(strides)


@dataclass(slots=True, unsafe_hash=True)
class View:
    """Offset and strides count elements. A view is never changed once it is made."""

    buffer: Buffer
    offset: int
    shape: Shape
    strides: Shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.buffer.dtype

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def steps(self) -> Shape:
        """The strides of the axes that have more than one place."""
        return tuple([step for n, step in zip(self.shape, self.strides, strict=True) if n > 1])

    @property
    def order(self) -> Shape:
        """The axes as they lie in memory, outermost first. One that has a single place, or is
        broadcast, lies nowhere and keeps its turn."""
        placed = [i for i, n in enumerate(self.shape) if n > 1 and self.strides[i]]
        by_stride = iter(sorted(placed, key=lambda axis: -abs(self.strides[axis])))
        return tuple([next(by_stride) if i in placed else i for i in range(len(self.shape))])

    def is_dense(self, order: Sequence[int] | None = None) -> bool:
        return self.steps == self._as(self.shape, dense_strides(self.shape, order)).steps

    def permute(self, order: Sequence[int]) -> "View":
        return self._as([self.shape[i] for i in order], [self.strides[i] for i in order])

    def try_reshape(self, shape: Shape) -> "View | None":
        """The same values in the same row-major turn, or None if no strides give that."""
        axes = [pair for pair in zip(self.shape, self.strides, strict=True) if pair[0] > 1]
        strides, left, stride = [], 1, 1
        for size in reversed(shape):
            if left == 1 and size > 1:
                left, stride = axes.pop()
            while left % size:
                outer, step = axes.pop()
                if step != stride * left:
                    return None
                left *= outer
            strides.append(stride)
            left, stride = left // size, stride * size
        return self._as(shape, strides[::-1])

    def reshape(self, *shape: int) -> "View":
        """Another shape for a dense view. One size may be -1."""
        rest = self.size // math.prod(size for size in shape if size != -1)
        shape = tuple(rest if size == -1 else size for size in shape)
        assert self.is_dense()
        assert math.prod(shape) == self.size
        return self._as(shape, dense_strides(shape))

    def broadcast(self, shape: Shape) -> "View":
        if shape == self.shape:
            return self
        lead = len(shape) - self.rank
        kept = zip(self.shape, self.strides, shape[lead:], strict=True)
        return self._as(
            shape, [0] * lead + [step if n == wanted else 0 for n, step, wanted in kept]
        )

    def narrow(self, axis: int, indices: range) -> "View":
        stride = self.strides[axis]
        return View(
            self.buffer,
            self.offset + indices.start * stride,
            (*self.shape[:axis], len(indices), *self.shape[axis + 1 :]),
            (*self.strides[:axis], stride * indices.step, *self.strides[axis + 1 :]),
        )

    def on(self, memory: Array) -> Array:
        """This view of its buffer's memory. NumPy refuses one that reaches outside it."""
        dtype = self.buffer.dtype
        strides = [stride * dtype.itemsize for stride in self.strides]
        return np.ndarray(self.shape, dtype, memory, self.offset * dtype.itemsize, strides)

    def _as(self, shape: Sequence[int], strides: Sequence[int]) -> "View":
        return View(self.buffer, self.offset, tuple(shape), tuple(strides))
