"""Convolution and pooling along (batch, channels, length), done as images one pixel high."""

from sparkdl import _checks
from sparkdl.language import Operand, Tensor, as_tensor
from sparkdl.nn import convolution, pooling
from sparkdl.nn.module import Module
from sparkdl.nn.windows import Sizes, channels, checked_padding

__all__ = [
    "AdaptiveAvgPool1d",
    "AdaptiveMaxPool1d",
    "AvgPool1d",
    "Conv1d",
    "ConvTranspose1d",
    "MaxPool1d",
    "adaptive_avg_pool1d",
    "adaptive_max_pool1d",
    "avg_pool1d",
    "conv1d",
    "conv_transpose1d",
    "max_pool1d",
]


def _images(x: Tensor) -> Tensor:
    channels(x, None, "length")
    return x.unsqueeze(2)


def _filters(weight: Operand) -> Tensor:
    if (filters := as_tensor(weight)).ndim != 3:
        raise ValueError(f"expected a weight of 3 axes, got shape {filters.shape}")
    return filters.unsqueeze(2)


def _pair(name: str, value: Sizes, least: int = 1) -> Sizes:
    return least, *_checks.integers(name, value, 1, least)


def _padding(padding: Sizes | str) -> Sizes | str:
    sides = checked_padding(padding, 1)
    return sides if isinstance(sides, str) else (0, *sides)


def _pooled(
    kernel_size: Sizes, stride: Sizes | None, padding: Sizes | str
) -> tuple[Sizes, Sizes | None, Sizes | str]:
    step = None if stride is None else _pair("stride", stride)
    return _pair("kernel_size", kernel_size), step, _padding(padding)


def conv1d(
    input: Tensor,
    weight: Operand,
    bias: Operand | None = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    geometry = _pair("stride", stride), _padding(padding), _pair("dilation", dilation)
    filters = _filters(weight)  # traced first, as in the graphs that checkpoints have digests of
    return convolution.conv2d(_images(input), filters, bias, *geometry, groups)[:, :, 0]


def conv_transpose1d(
    input: Tensor,
    weight: Operand,
    bias: Operand | None = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
    *,
    target: Tensor | None = None,
) -> Tensor:
    """With a `target`, the output takes the size of that tensor's last axis."""
    return convolution.conv_transpose2d(
        _images(input),
        _filters(weight),
        bias,
        _pair("stride", stride),
        _padding(padding),
        _pair("output_padding", output_padding, 0),
        groups,
        _pair("dilation", dilation),
        target=None if target is None else target.unsqueeze(-2),
    )[:, :, 0]


def max_pool1d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
) -> Tensor:
    geometry = *_pooled(kernel_size, stride, padding), _pair("dilation", dilation)
    return pooling.max_pool2d(_images(input), *geometry, ceil_mode)[:, :, 0]


def avg_pool1d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes | str = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    geometry = _pooled(kernel_size, stride, padding)
    return pooling.avg_pool2d(_images(input), *geometry, ceil_mode, count_include_pad)[:, :, 0]


def adaptive_avg_pool1d(input: Tensor, output_size: Sizes) -> Tensor:
    (length,) = _checks.integers("output_size", output_size, 1)
    return pooling.adaptive_avg_pool2d(_images(input), (None, length))[:, :, 0]


def adaptive_max_pool1d(input: Tensor, output_size: Sizes) -> Tensor:
    (length,) = _checks.integers("output_size", output_size, 1)
    return pooling.adaptive_max_pool2d(_images(input), (None, length))[:, :, 0]


class Conv1d(convolution._Convolution):
    """`Conv2d` for (batch, in_channels, length).

    The weight is (out_channels, in_channels / groups, kernel_size).
    """

    _axes = ("length",)

    def forward(self, x: Tensor) -> Tensor:
        weights = self._weights((self.out_channels, self._inputs(x) // self.groups))
        return conv1d(x, *weights, self.stride, self.padding, self.dilation, self.groups)


class ConvTranspose1d(convolution._Transposed):
    """`ConvTranspose2d` for (batch, in_channels, length).

    The weight is (in_channels, out_channels / groups, kernel_size).
    """

    _axes = ("length",)

    def forward(self, x: Tensor, target: Tensor | None = None) -> Tensor:
        return self._through(conv_transpose1d, x, target)


class MaxPool1d(pooling._MaxPool):
    """The largest value in each window along (batch, channels, length)."""

    _axes = 1

    def forward(self, x: Tensor) -> Tensor:
        geometry = self.kernel_size, self.stride, self.padding
        return max_pool1d(x, *geometry, self.dilation, self.ceil_mode)


class AvgPool1d(pooling._AvgPool):
    """The mean of each window along (batch, channels, length)."""

    _axes = 1

    def forward(self, x: Tensor) -> Tensor:
        geometry = self.kernel_size, self.stride, self.padding
        return avg_pool1d(x, *geometry, self.ceil_mode, self.count_include_pad)


class _AdaptivePool(Module):
    def __init__(self, output_size: Sizes) -> None:
        (self.output_size,) = _checks.integers("output_size", output_size, 1)


class AdaptiveAvgPool1d(_AdaptivePool):
    """Averages (batch, channels, length) of any length down to `output_size`."""

    def forward(self, x: Tensor) -> Tensor:
        return adaptive_avg_pool1d(x, self.output_size)


class AdaptiveMaxPool1d(_AdaptivePool):
    """The largest value in each of `output_size` even shares of (batch, channels, length)."""

    def forward(self, x: Tensor) -> Tensor:
        return adaptive_max_pool1d(x, self.output_size)
