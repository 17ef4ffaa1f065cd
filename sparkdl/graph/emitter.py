"""What a primitive writes its kernel calls to."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from sparkdl.graph.types import Type
from sparkdl.graph.view import Array, Buffer, Shape, View, dense_strides

Order = Sequence[int] | None  # of the axes in memory, outermost first. None is row-major.


@dataclass(frozen=True, slots=True)
class Call:
    """A kernel by its name, or a Python function, and its arguments. `layer` asked for it."""

    target: str | Callable[..., object]
    arguments: dict[str, object]
    layer: str

    def buffers(self) -> Iterator[Buffer]:
        for value in self.arguments.values():
            if isinstance(value, View):
                yield value.buffer
            elif isinstance(value, list):
                yield from (each.buffer for each in value if isinstance(each, View))


@dataclass(frozen=True)
class Ending:
    """How a kernel can go on from its result, the argument `out`, before that leaves the cache.

    `steps` are those of "addend", "relu" and "gate" that it takes in its registers. With
    `programs` it also runs any element-wise program on each finished block.
    """

    out: str
    steps: Collection[str] = ("addend", "relu", "gate")
    programs: bool = False


class Emitter:
    """Records calls on views. Nothing is allocated or computed until the engine binds them.

    Floats and bools both lie in memory as `dtype`, so one program can hold both. `results` are the
    types that the node being lowered must give, and `read` says which of them anything reads.
    """

    def __init__(self, dtype: DTypeLike) -> None:
        self.dtype = np.dtype(dtype)
        self.calls: list[Call] = []
        self.ending: Ending | None = None  # of the last call
        self.layer = ""
        self.results: Sequence[Type] = ()
        self.read: Sequence[bool] = ()
        self.key = self.kept((1,), np.int64)  # of the random numbers; set before each run
        self._copies: dict[tuple[View, Shape], View] = {}

    def call(
        self,
        target: str | Callable[..., object],
        ending: Ending | None = None,
        /,
        **arguments: object,
    ) -> None:
        """Views, and lists of them, arrive as arrays. An argument that is costly to make may be
        given as a function, to be called when the plan is bound."""
        self.calls.append(Call(target, arguments, self.layer))
        self.ending = ending

    def result(self, index: int = 0, order: Order = None) -> View:
        """New memory for one of the results."""
        wanted = self.results[index]
        return self.new(wanted.shape, order, np.int64 if wanted.dtype == "int64" else None)

    def optional(self, index: int, order: Order = None) -> View | None:
        """The same, but None for a result that nothing reads."""
        return self.result(index, order) if self.read[index] else None

    def new(self, shape: Shape, order: Order = None, dtype: DTypeLike | None = None) -> View:
        buffer = Buffer(math.prod(shape), self.dtype if dtype is None else np.dtype(dtype))
        return View(buffer, 0, shape, dense_strides(shape, order))

    def kept(self, shape: Shape, dtype: DTypeLike | None = None) -> View:
        """Memory that stays the plan's own between runs."""
        view = self.new(shape, dtype=dtype)
        view.buffer.kept = True
        return view

    def given(self, array: Array) -> View:
        """A view of the caller's own memory, which is C-contiguous."""
        buffer = Buffer(array.size, array.dtype, array.reshape(-1))
        return View(buffer, 0, array.shape, dense_strides(array.shape))

    def over(self, out: View, *operands: View) -> View:
        """Let an element-wise kernel's `out` overwrite one of its `operands` at its last use."""
        out.buffer.replaces = [
            x.buffer
            for x in operands
            if (x.buffer.size, x.shape, x.steps) == (out.buffer.size, out.shape, out.steps)
            and all(other == x or other.buffer is not x.buffer for other in operands)
        ]
        return out

    def zeroed(self, out: View) -> View:
        if out.dtype == self.dtype:
            self.call("fill", out=out)
        else:
            self.call(_assign, out=out, x=0)
        return out

    def copy(self, out: View, x: View) -> View:
        if out.dtype == x.dtype == self.dtype:
            self.call("copy", out=out, a=x)
        elif out.dtype == self.dtype and x.dtype == np.int64 and out.is_dense() and x.is_dense():
            self.call("to_float", out=out, a=x)
        elif x.dtype == np.int64:
            self.call(_assign, out=out, x=x)
        else:
            self.call(_truncate, out=out, x=x)
        return out

    def dense(self, x: View, order: Order = None) -> View:
        """`x` with no gaps and its axes lying in `order`. It is copied only if it must be, and then
        once for all who ask."""
        if x.is_dense(order):
            return x
        key = x, dense_strides(x.shape, order)
        if key not in self._copies:
            self._copies[key] = self.copy(self.new(x.shape, order, x.dtype), x)
        return self._copies[key]

    def all_dense(self, **views: View | None) -> dict[str, View | None]:
        return {name: view and self.dense(view) for name, view in views.items()}

    def reshaped(self, x: View, shape: Shape) -> View:
        return x.try_reshape(shape) or self.dense(x).reshape(*shape)

    def matrix(self, x: View, axis: int) -> View:
        """`x` as a dense matrix whose columns are `axis`."""
        order = axis_last(axis, x.rank)
        return self.dense(x, order).permute(order).reshape(-1, x.shape[axis])


def axis_last(axis: int, rank: int) -> Shape:
    return (*range(axis), *range(axis + 1, rank), axis)


def _assign(out: Array, x: Array | int) -> None:
    out[...] = x


def _truncate(out: Array, x: Array) -> None:
    with np.errstate(invalid="ignore"):  # NaN has no integer, and PyTorch does not mind either
        out[...] = x
