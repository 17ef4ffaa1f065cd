from collections.abc import Sequence

from sparkdl import _checks
from sparkdl.language import Tensor, apply
from sparkdl.nn.module import Module
from sparkdl.nn.windows import Sizes, checked_padding, window
from sparkdl.primitives import pooling, resampling


class _Pool(Module):
    _axes = 2

    def __init__(
        self, kernel_size: Sizes, stride: Sizes | None, padding: Sizes | str, ceil_mode: bool
    ) -> None:
        self.kernel_size = _checks.integers("kernel_size", kernel_size, self._axes)
        self.stride = _checks.integers(
            "stride", kernel_size if stride is None else stride, self._axes
        )
        self.padding = checked_padding(padding, self._axes)
        self.ceil_mode = _checks.flag("ceil_mode", ceil_mode)
        sides = () if isinstance(self.padding, str) else self.padding
        if any(2 * side > size for side, size in zip(sides, self.kernel_size, strict=False)):
            _checks.refuse("padding", f"at most half of kernel_size {self.kernel_size}", padding)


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
        geometry = window(self.stride, self.padding, self.dilation)
        return apply(pooling.MaxPool(self.kernel_size, geometry, self.ceil_mode), x)


class AvgPool2d(_AvgPool):
    """The mean of each window. Padding counts as zeros if `count_include_pad`."""

    def forward(self, x: Tensor) -> Tensor:
        geometry = window(self.stride, self.padding)
        return apply(
            pooling.AveragePool(self.kernel_size, geometry, self.ceil_mode, self.count_include_pad),
            x,
        )


class AdaptiveAvgPool2d(Module):
    """Averages images of any size down to `output_size`, in which None keeps a side."""

    def __init__(self, output_size: int | Sequence[int | None]) -> None:
        sides = output_size if isinstance(output_size, Sequence) else (output_size, output_size)
        if len(sides) != 2:
            _checks.refuse("output_size", "an integer or 2 of them", output_size)
        height, width = (_checks.optional_integer("output_size", side) for side in sides)
        self.output_size = height, width

    def forward(self, x: Tensor) -> Tensor:
        return apply(pooling.AdaptiveAveragePool(self.output_size), x)


class Upsample(Module):
    """Resizes images to `size`, or by `scale_factor`, in "nearest" or "bilinear" mode."""

    def __init__(
        self,
        size: Sizes | None = None,
        scale_factor: float | Sequence[float] | None = None,
        mode: str = "nearest",
        align_corners: bool | None = None,
    ) -> None:
        if (size is None) == (scale_factor is None):
            raise ValueError(f"expected size or scale_factor, got {size} and {scale_factor}")
        self.size = None if size is None else _checks.integers("size", size, 2)
        self.scale_factor = None
        if scale_factor is not None:
            factors = scale_factor if isinstance(scale_factor, Sequence) else [scale_factor] * 2
            if len(factors) != 2:
                _checks.refuse("scale_factor", "a number or 2 of them", scale_factor)
            self.scale_factor = tuple(_checks.number("scale_factor", f, above=0) for f in factors)
        self.mode = _checks.choice("mode", mode, ("nearest", "bilinear"))
        given = align_corners is not None
        if given and mode == "nearest":
            _checks.refuse("align_corners", 'None with mode="nearest"', align_corners)
        self.align_corners = _checks.flag("align_corners", align_corners) if given else None

    def forward(self, x: Tensor) -> Tensor:
        corners = bool(self.align_corners)
        if self.mode == "nearest":
            return apply(resampling.Upsample(self.size, self.scale_factor, "nearest"), x)
        return apply(resampling.Upsample(self.size, self.scale_factor, "bilinear", corners), x)
