from collections.abc import Sequence

from sparkdl import _checks
from sparkdl.language import Tensor, apply
from sparkdl.nn.module import Module
from sparkdl.nn.windows import Sizes, channels, checked_padding, window
from sparkdl.primitives import pooling, resampling
from sparkdl.primitives.window import Pair

__all__ = [
    "AdaptiveAvgPool2d",
    "AdaptiveMaxPool2d",
    "AvgPool2d",
    "MaxPool2d",
    "Upsample",
    "adaptive_avg_pool2d",
    "adaptive_max_pool2d",
    "avg_pool2d",
    "interpolate",
    "max_pool2d",
]


_Sides = int | Sequence[int | None]
_Scales = float | Sequence[float]
_MODES = {1: ("nearest", "linear"), 2: ("nearest", "bilinear")}  # by the number of axes resized


def _geometry(
    kernel_size: Sizes, stride: Sizes | None, padding: Sizes | str, axes: int = 2
) -> tuple[Pair, Pair, Pair | str]:
    size = _checks.integers("kernel_size", kernel_size, axes)
    step = size if stride is None else _checks.integers("stride", stride, axes)
    sides = checked_padding(padding, axes)
    if not isinstance(sides, str) and any(2 * n > k for n, k in zip(sides, size, strict=True)):
        _checks.refuse("padding", f"at most half of kernel_size {size}", padding)
    return size, step, sides


def _sides(output_size: _Sides) -> tuple[int | None, int | None]:
    sides = output_size if isinstance(output_size, Sequence) else (output_size, output_size)
    if len(sides) != 2:
        _checks.refuse("output_size", "an integer or 2 of them", output_size)
    height, width = (_checks.optional_integer("output_size", side) for side in sides)
    return height, width


def max_pool2d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
) -> Tensor:
    size, step, sides = _geometry(kernel_size, stride, padding)
    ceil_mode = _checks.flag("ceil_mode", ceil_mode)
    return apply(pooling.MaxPool(size, window(step, sides, dilation), ceil_mode), input)


def avg_pool2d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes | str = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    size, step, sides = _geometry(kernel_size, stride, padding)
    ceil_mode = _checks.flag("ceil_mode", ceil_mode)
    counted = _checks.flag("count_include_pad", count_include_pad)
    return apply(pooling.AveragePool(size, window(step, sides), ceil_mode, counted), input)


def adaptive_avg_pool2d(input: Tensor, output_size: _Sides) -> Tensor:
    return apply(pooling.AdaptiveAveragePool(_sides(output_size)), input)


def adaptive_max_pool2d(input: Tensor, output_size: _Sides) -> Tensor:
    """The width goes first, so that the first of equal maxima wins, as in PyTorch."""
    channels(input, None, "height", "width")
    height, width = _sides(output_size)
    y = input if width is None else apply(pooling.AdaptiveMaxPool(width), input)
    return y if height is None else apply(pooling.AdaptiveMaxPool(height), y.mT).mT


def _resizing(
    size: Sizes | None, scale_factor: _Scales | None, mode: str, corners: bool | None, axes: int
) -> tuple[Pair | None, tuple[float, ...] | None]:
    if (size is None) == (scale_factor is None):
        raise ValueError(f"expected size or scale_factor, got {size} and {scale_factor}")
    if _checks.choice("mode", mode, _MODES[axes]) == "nearest" and corners is not None:
        _checks.refuse("align_corners", 'None with mode="nearest"', corners)
    _checks.flag("align_corners", False if corners is None else corners)
    if scale_factor is None:
        return _checks.integers("size", size, axes), None
    factors = scale_factor if isinstance(scale_factor, Sequence) else [scale_factor] * axes
    if len(factors) != axes:
        _checks.refuse("scale_factor", f"a number or {axes} of them", scale_factor)
    return None, tuple(_checks.number("scale_factor", each, above=0) for each in factors)


def interpolate(
    input: Tensor,
    size: Sizes | None = None,
    scale_factor: _Scales | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
) -> Tensor:
    """Images in "nearest" or "bilinear" mode, or (batch, channels, length) in "nearest" or
    "linear"."""
    flat = input.ndim == 3
    size, scale = _resizing(size, scale_factor, mode, align_corners, 1 if flat else 2)
    if flat:
        input, size, scale = input.unsqueeze(2), size and (1, *size), scale and (1.0, *scale)
    nearest, corners = mode == "nearest", bool(align_corners)
    y = apply(
        resampling.Upsample(size, scale, "nearest" if nearest else "bilinear", corners), input
    )
    return y[:, :, 0] if flat else y


class _Pool(Module):
    _axes = 2

    def __init__(
        self, kernel_size: Sizes, stride: Sizes | None, padding: Sizes | str, ceil_mode: bool
    ) -> None:
        geometry = _geometry(kernel_size, stride, padding, self._axes)
        self.kernel_size, self.stride, self.padding = geometry
        self.ceil_mode = _checks.flag("ceil_mode", ceil_mode)


class _MaxPool(_Pool):
    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        *,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode)
        self.dilation = _checks.integers("dilation", dilation, self._axes)


class _AvgPool(_Pool):
    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes | str = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode)
        self.count_include_pad = _checks.flag("count_include_pad", count_include_pad)


class MaxPool2d(_MaxPool):
    """The largest value in each window of (batch, channels, height, width) images."""

    def forward(self, x: Tensor) -> Tensor:
        geometry = self.kernel_size, self.stride, self.padding
        return max_pool2d(x, *geometry, self.dilation, self.ceil_mode)


class AvgPool2d(_AvgPool):
    """The mean of each window. Padding counts as zeros if `count_include_pad`."""

    def forward(self, x: Tensor) -> Tensor:
        geometry = self.kernel_size, self.stride, self.padding
        return avg_pool2d(x, *geometry, self.ceil_mode, self.count_include_pad)


class _AdaptivePool(Module):
    def __init__(self, output_size: _Sides) -> None:
        self.output_size = _sides(output_size)


class AdaptiveAvgPool2d(_AdaptivePool):
    """Averages images of any size down to `output_size`, in which None keeps a side."""

    def forward(self, x: Tensor) -> Tensor:
        return adaptive_avg_pool2d(x, self.output_size)


class AdaptiveMaxPool2d(_AdaptivePool):
    """As `AdaptiveAvgPool2d`, with the largest value of each share."""

    def forward(self, x: Tensor) -> Tensor:
        return adaptive_max_pool2d(x, self.output_size)


class Upsample(Module):
    """Resizes images to `size`, or by `scale_factor`, in "nearest" or "bilinear" mode."""

    def __init__(
        self,
        size: Sizes | None = None,
        scale_factor: _Scales | None = None,
        mode: str = "nearest",
        align_corners: bool | None = None,
    ) -> None:
        self.size, self.scale_factor = _resizing(size, scale_factor, mode, align_corners, 2)
        self.mode = mode
        self.align_corners = None if align_corners is None else bool(align_corners)

    def forward(self, x: Tensor) -> Tensor:
        channels(x, None, "height", "width")
        return interpolate(x, self.size, self.scale_factor, self.mode, self.align_corners)
