"""The geometry of a window that slides over images."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from sparkdl import _checks
from sparkdl.graph import Size, Type, View

Pair = tuple[int, ...]
# (top, left, bottom, right), or what gives an output of ceil(input / stride). When that is odd,
# "same" puts the extra one at the end, as TensorFlow does, and "same_lower" at the start.
Padding = tuple[int, ...] | Literal["same", "same_lower"]

CHANNELS_LAST = (0, 2, 3, 1)
LARGEST = 2**30  # that the kernels take for a window's size, stride, dilation or padding


def pixels(images: View) -> View:
    """Images that are dense in `CHANNELS_LAST` order, with their axes as the kernels take them."""
    return images.permute(CHANNELS_LAST)


def require_images(x: Type) -> None:
    if x.rank != 4:
        raise ValueError(f"expected rows of (channels, height, width), got {x.rank - 1} axes")
    if any(isinstance(size, Size) for size in x.shape[1:]):
        raise ValueError(f"expected images with the batch on their first axis, got {x.shape}")


@dataclass(frozen=True)
class Axis:
    """Output o and tap t meet input o * stride + t * dilation - before."""

    input: int
    output: int
    taps: int
    stride: int
    dilation: int
    before: int
    after: int


def kernel_arguments(axes: Sequence[Axis]) -> dict[str, Pair]:
    return {
        "size": tuple(axis.taps for axis in axes),
        "stride": tuple(axis.stride for axis in axes),
        "dilation": tuple(axis.dilation for axis in axes),
        "padding": tuple(axis.before for axis in axes),
    }


def _require_within(name: str, values: Pair, least: int) -> None:
    for value in values:
        _checks.integer(name, value, least, LARGEST)


@dataclass(frozen=True)
class Window:
    stride: Pair = (1, 1)
    padding: Padding = (0, 0, 0, 0)
    dilation: Pair = (1, 1)

    def __post_init__(self) -> None:
        sides = (0,) * 4 if isinstance(self.padding, str) else self.padding
        if (len(self.stride), len(self.dilation), len(sides)) != (2, 2, 4):
            raise ValueError(f"expected 2 strides, 2 dilations and 4 paddings, got {self}")
        _require_within("stride", self.stride, 1)
        _require_within("dilation", self.dilation, 1)
        _require_within("padding", sides, 0)

    def slide(self, image: Pair, size: Pair, ceil_mode: bool = False) -> list[Axis]:
        """The height and width axes of a window of `size` over an `image` of (height, width)."""
        size = _checks.integers("kernel_size", size, 2)
        _require_within("kernel_size", size, 1)
        axes = [self._slide(i, image[i], size[i], ceil_mode) for i in range(2)]
        if any(axis.output < 1 for axis in axes):
            raise ValueError(
                f"expected an image that holds a kernel_size of {size} with dilation "
                f"{self.dilation} and padding {self.padding}, got {image[0]}x{image[1]}"
            )
        return axes

    def spread(self, image: Pair, size: Pair, extra: Pair) -> Pair:
        """The smallest image that `slide` takes to `image`, plus `extra`. With "same" padding,
        the largest."""
        if isinstance(self.padding, str):
            return tuple(n * stride for n, stride in zip(image, self.stride, strict=True))
        return tuple(
            (image[i] - 1) * self.stride[i]
            + self._span(i, size[i])
            + extra[i]
            - sum(self.padding[i::2])
            for i in range(2)
        )

    def axis(self, i: int, length: int, output: int, taps: int) -> Axis:
        if isinstance(self.padding, str):
            total = max(0, (output - 1) * self.stride[i] + self._span(i, taps) - length)
            before = total // 2 if self.padding == "same" else total - total // 2
            after = total - before
        else:
            before, after = self.padding[i::2]
        return Axis(length, output, taps, self.stride[i], self.dilation[i], before, after)

    def _span(self, i: int, taps: int) -> int:
        return (taps - 1) * self.dilation[i] + 1

    def _slide(self, i: int, length: int, taps: int, ceil_mode: bool) -> Axis:
        stride = self.stride[i]
        if isinstance(self.padding, str):
            return self.axis(i, length, -(-length // stride), taps)
        before, after = self.padding[i::2]
        room = length + before + after - self._span(i, taps)
        output = (room + (stride - 1) * ceil_mode) // stride + 1
        if ceil_mode and (output - 1) * stride >= length + before:
            output -= 1  # a window must not start in the padding at the end
        return self.axis(i, length, output, taps)
