"""Arrays that have a shape and a layout, but no memory until a plan is bound."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Shape = tuple[int, ...]


@dataclass(eq=False)
class Buffer:
    """Flat memory: `array` if that is given, the plan's own if `kept`, else lent by the arena."""

    size: int
    dtype: np.dtype[Any]
    array: Array | None = None
    kept: bool = False
    replaces: "Buffer | None" = None  # may take this one's place, if nothing reads it later

    @property
    def bytes(self) -> int:
        return self.size * self.dtype.itemsize


def dense_strides(shape: Shape, order: Sequence[int] | None = None) -> Shape:
    """The strides of a gapless array whose axes lie in `order`, outermost first."""
    strides, stride = [0] * len(shape), 1
    for axis in reversed(range(len(shape)) if order is None else order):
        strides[axis], stride = stride, stride * shape[axis]
    return tuple(strides)


@dataclass(frozen=True, eq=False)
class View:
    """Offset and strides count elements. `tracked` says that a gradient is wanted for it."""

    buffer: Buffer
    offset: int
    shape: Shape
    strides: Shape
    tracked: bool = False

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
    def order(self) -> Shape:
        """The axes as they lie in memory, outermost first. A broadcast has no layout to keep."""
        if 0 in self.strides:
            return tuple(range(self.rank))
        return tuple(sorted(range(self.rank), key=lambda axis: -self.strides[axis]))

    def is_dense(self, order: Sequence[int] | None = None) -> bool:
        wanted = dense_strides(self.shape, order)
        return all(
            n == 1 or a == b for n, a, b in zip(self.shape, self.strides, wanted, strict=True)
        )

    def permute(self, order: Sequence[int]) -> "View":
        return replace(
            self,
            shape=tuple(self.shape[axis] for axis in order),
            strides=tuple(self.strides[axis] for axis in order),
        )

    def transpose(self) -> "View":
        return self.permute(range(self.rank - 1, -1, -1))

    def reshape(self, *shape: int) -> "View":
        """Another shape for a dense view. One size may be -1."""
        rest = self.size // math.prod(size for size in shape if size != -1)
        shape = tuple(rest if size == -1 else size for size in shape)
        assert self.is_dense()
        assert math.prod(shape) == self.size
        return replace(self, shape=shape, strides=dense_strides(shape))

    def broadcast(self, shape: Shape) -> "View":
        kept = zip(self.shape, self.strides, shape[len(shape) - self.rank :], strict=True)
        strides = tuple(stride if size == wanted else 0 for size, stride, wanted in kept)
        return replace(self, shape=shape, strides=(0,) * (len(shape) - self.rank) + strides)

    def narrow(self, axis: int, indices: range) -> "View":
        stride = self.strides[axis]
        return replace(
            self,
            offset=self.offset + indices.start * stride,
            shape=(*self.shape[:axis], len(indices), *self.shape[axis + 1 :]),
            strides=(*self.strides[:axis], stride * indices.step, *self.strides[axis + 1 :]),
        )

    def select(self, axis: int, index: int) -> "View":
        others = [other for other in range(self.rank) if other != axis]
        return self.narrow(axis, range(index, index + 1)).permute(others)

    def unsqueeze(self, axis: int) -> "View":
        stride = self.shape[axis] * self.strides[axis] if axis < self.rank else 1
        return replace(
            self,
            shape=(*self.shape[:axis], 1, *self.shape[axis:]),
            strides=(*self.strides[:axis], stride, *self.strides[axis:]),
        )

    def on(self, memory: Array) -> Array:
        """This view of its buffer's memory. NumPy refuses one that reaches outside it."""
        dtype = self.buffer.dtype
        strides = [stride * dtype.itemsize for stride in self.strides]
        return np.ndarray(self.shape, dtype, memory, self.offset * dtype.itemsize, strides)
