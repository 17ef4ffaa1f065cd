import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from sparkdl import _checks
from sparkdl.graph import Emitter, Primitive, Shape, Sizes, Type, View
from sparkdl.primitives.resampling import Resampling, Terms, spans
from sparkdl.primitives.window import (
    CHANNELS_LAST,
    Axis,
    Pair,
    Window,
    kernel_arguments,
    pixels,
    require_images,
)


@dataclass(frozen=True)
class MaxPool(Primitive, name="max_pool"):
    """The second result is each window's winning tap."""

    size: Pair
    window: Window
    ceil_mode: bool = False
    relu: bool = field(default=False, kw_only=True)  # a window with nothing positive has no winner

    def axes(self, shape: Sizes) -> tuple[Axis, ...]:
        return tuple(self.window.slide(shape[2:], self.size, self.ceil_mode))

    def infer(self, x: Type) -> Sequence[Type]:
        require_images(x)
        return [Type("float", (*x.shape[:2], *(axis.output for axis in self.axes(x.shape))))] * 2

    def flops(self, result: Type, *operands: Type) -> int:
        return int(result.size * math.prod(self.size))

    def lower(self, emit: Emitter, x: View) -> Sequence[View | None]:
        y, winner = emit.result(0, CHANNELS_LAST), emit.optional(1, CHANNELS_LAST)
        emit.call(
            "max_pool",
            x=pixels(emit.dense(x, CHANNELS_LAST)),
            y=pixels(y),
            winner=winner and pixels(winner),
            relu=self.relu,
            **kernel_arguments(self.axes(x.shape)),
        )
        return y, winner


@dataclass(frozen=True)
class MaxPoolGradient(Primitive):
    axes: tuple[Axis, ...]

    def infer(self, dy: Type, winner: Type) -> Type:
        return Type("float", (*dy.shape[:2], *(axis.input for axis in self.axes)))

    def lower(self, emit: Emitter, dy: View, winner: View) -> View:
        dy, dx = emit.dense(dy, CHANNELS_LAST), emit.result(0, CHANNELS_LAST)
        arrays = {"x": pixels(dx), "y": pixels(dy), "winner": pixels(winner)}
        emit.call("max_pool_backward", **arrays, **kernel_arguments(self.axes))
        return dx


@dataclass(frozen=True)
class AdaptiveMaxPool(Primitive, name="adaptive_max_pool"):
    """Takes images to a `width`, each column the largest of its share. The height is kept."""

    width: int

    def infer(self, x: Type) -> Type:
        require_images(x)
        return Type("float", (*x.shape[:3], _checks.integer("output_size", self.width)))

    def flops(self, result: Type, *operands: Type) -> int:
        return int(operands[0].size)


@dataclass(frozen=True)
class AveragePool(Resampling, name="average_pool"):
    """The padding that ceil mode adds is never counted, even with `count_padding`."""

    size: Pair
    window: Window
    ceil_mode: bool = False
    count_padding: bool = True

    def output_size(self, image: Shape) -> Shape:
        return tuple(axis.output for axis in self.window.slide(image, self.size, self.ceil_mode))

    def terms(self, image: Shape, i: int) -> Terms:
        axis = self.window.slide(image, self.size, self.ceil_mode)[i]
        starts = np.arange(axis.output) * axis.stride - axis.before

        def taps_below(position: int) -> np.typing.NDArray[np.int64]:
            return np.clip(-((starts - position) // axis.dilation), 0, axis.taps)

        first, end = taps_below(0), taps_below(axis.input)
        divisors = taps_below(axis.input + axis.after) if self.count_padding else end - first
        outputs, taps = spans(first, end)
        return outputs, starts[outputs] + taps * axis.dilation, 1 / divisors[outputs]


@dataclass(frozen=True)
class AdaptiveAveragePool(Resampling, name="adaptive_average_pool"):
    """A size of None keeps that axis as it is."""

    size: tuple[int | None, int | None]

    def output_size(self, image: Shape) -> Shape:
        return tuple(size or length for size, length in zip(self.size, image, strict=True))

    def terms(self, image: Shape, i: int) -> Terms:
        count = self.output_size(image)[i]
        edges = np.arange(count + 1) * image[i]
        first, end = edges[:-1] // count, -(-edges[1:] // count)
        outputs, inputs = spans(first, end)
        return outputs, inputs, 1 / (end - first)[outputs]
