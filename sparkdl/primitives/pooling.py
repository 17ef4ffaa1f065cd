from dataclasses import dataclass

import numpy as np

from sparkdl.graph import Emitter, Gradients, Lowered, Rectifiable, Shape, View
from sparkdl.primitives.resampling import Resampling, Terms, spans
from sparkdl.primitives.window import (
    CHANNELS_LAST,
    Pair,
    Window,
    kernel_arguments,
    pixels,
    require_images,
)


@dataclass(frozen=True)
class MaxPool(Rectifiable, name="max_pool"):
    size: Pair
    window: Window
    ceil_mode: bool = False

    def lower(self, emit: Emitter, x: View) -> Lowered:
        require_images(x)
        axes = self.window.slide(x.shape[2:], self.size, self.ceil_mode)
        geometry = kernel_arguments(axes)
        x = emit.dense(x, CHANNELS_LAST)
        y = emit.new((*x.shape[:2], axes[0].output, axes[1].output), CHANNELS_LAST)
        winner = pixels(emit.like(y)) if x.tracked else None
        emit.call("max_pool", x=pixels(x), y=pixels(y), winner=winner, relu=self.relu, **geometry)
        emit.flops += y.size * axes[0].taps * axes[1].taps

        def backward(dy: View) -> Gradients:
            dx, dy = emit.like(x), emit.dense(dy, CHANNELS_LAST)
            emit.call("max_pool_backward", x=pixels(dx), y=pixels(dy), winner=winner, **geometry)
            return [dx]

        return y, backward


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
