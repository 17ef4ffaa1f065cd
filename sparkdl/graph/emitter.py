"""What a primitive writes its kernel calls to."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from sparkdl.graph.view import Array, Buffer, Shape, View, dense_strides

MOST_AXES = 7  # one fewer than the kernels take, for the primitives that add one
MOST_ELEMENTS = 2**40


@dataclass(frozen=True)
class Call:
    """A kernel by its name, or a Python function, and its arguments. `layer` asked for it."""

    target: str | Callable[..., object]
    arguments: dict[str, object]
    layer: str

    def buffers(self) -> Iterator[Buffer]:
        for value in self.arguments.values():
            for each in value if isinstance(value, list) else [value]:
                if isinstance(each, View):
                    yield each.buffer


@dataclass(frozen=True)
class Moments:
    """Where a batch norm leaves its count, sums and sums of squares, and what they update."""

    sums: View
    mean: View
    variance: View
    batches: View | None
    momentum: float | None


@dataclass(frozen=True)
class Lookup:
    """One use of a sparse table. `add_to(rows, ids, padding)` emits the adding of its gradient."""

    ids: View
    padding: int | None
    add_to: Callable[[View, View, int | None], None]


class Emitter:
    """Records calls on views. Nothing is allocated or computed until the engine binds them."""

    def __init__(self, dtype: DTypeLike, training: bool) -> None:
        self.dtype = np.dtype(dtype)
        self.training = training
        self.calls: list[Call] = []
        self.layer = ""
        self.flops = 0
        self.key = self.kept((1,), np.int64)  # of the random numbers; set before each run
        self.moments: list[Moments] = []
        self.running: set[View] = set()  # the statistics that training may move
        self.slots: dict[View, View] = {}  # a parameter's place in the gradient, until taken
        self.lookups: dict[View, list[Lookup]] = {}  # of tables whose gradient is wanted as rows
        self._streams = 0

    def call(self, target: str | Callable[..., object], /, **arguments: object) -> None:
        """Views, and lists of them, arrive as arrays. An argument that is costly to make may be
        given as a function, to be called when the plan is bound."""
        self.calls.append(Call(target, arguments, self.layer))

    def stream(self) -> int:
        """A number that sets one use of `key` apart from the others."""
        self._streams += 1
        return self._streams

    def new(
        self, shape: Shape, order: Sequence[int] | None = None, dtype: DTypeLike | None = None
    ) -> View:
        size = math.prod(shape)
        if len(shape) > MOST_AXES or not 0 < size <= MOST_ELEMENTS:
            raise ValueError(
                f"expected an array of at most {MOST_AXES} axes and 1 to 2**40 elements, "
                f"got shape {shape}"
            )
        buffer = Buffer(size, self.dtype if dtype is None else np.dtype(dtype))
        return View(buffer, 0, shape, dense_strides(shape, order))

    def like(self, x: View) -> View:
        return self.new(x.shape, x.order, x.dtype)

    def over(self, x: View) -> View:
        """The output of an element-wise kernel, which overwrites `x` if that is its last use."""
        out = self.like(x)
        if x.size == x.buffer.size and x.is_dense(x.order):
            out.buffer.replaces = x.buffer
        return out

    def kept(self, shape: Shape, dtype: DTypeLike | None = None) -> View:
        """Memory that stays the plan's own between runs."""
        view = self.new(shape, dtype=dtype)
        view.buffer.kept = True
        return view

    def given(self, array: Array) -> View:
        """A view of the caller's own memory, which is C-contiguous."""
        buffer = Buffer(array.size, array.dtype, array.reshape(-1))
        return View(buffer, 0, array.shape, dense_strides(array.shape))

    def constant(self, values: ArrayLike) -> View:
        return self.given(np.array(values, self.dtype, order="C"))

    def gradient(self, x: View | None) -> View | None:
        """Where to write the gradient of `x`, laid out as `x` is, or None if it is not wanted."""
        if x is None or not x.tracked:
            return None
        return self.slots.pop(x, None) or self.like(x)

    def zeroed(self, out: View) -> View:
        self.call("fill", out=out)
        return out

    def copy(self, out: View, x: View) -> View:
        if out.dtype == x.dtype == self.dtype:
            self.call("copy", out=out, a=x)
        else:
            self.call(_assign, out=out, x=x)
        return replace(out, tracked=x.tracked)

    def cast(self, x: View, dtype: DTypeLike) -> View:
        if x.dtype == dtype:
            return x
        return replace(self.copy(self.new(x.shape, dtype=dtype), x), tracked=False)

    def dense(self, x: View, order: Sequence[int] | None = None) -> View:
        """`x` with no gaps and its axes lying in `order`. It is copied only if it must be."""
        return x if x.is_dense(order) else self.copy(self.new(x.shape, order, x.dtype), x)

    def reduce(self, kernel: str, out: View, shape: Shape, **operands: View | float) -> View:
        """Map `kernel` over `shape`, and sum the result over the axes that `out` lacks."""
        summing = out.size != math.prod(shape)
        spread = {
            name: value.broadcast(shape) if isinstance(value, View) else value
            for name, value in operands.items()
        }
        target = (self.zeroed(out) if summing else out).broadcast(shape)
        self.call(kernel, out=target, accumulate=summing, **spread)
        return out


def _assign(out: Array, x: Array) -> None:
    np.copyto(out, x, casting="unsafe")
