"""Convolution and pooling along (batch, channels, length), done as images one pixel high."""

from sparkdl import _checks
from sparkdl.graph import Primitive
from sparkdl.language import Tensor, apply
from sparkdl.nn.convolution import _Convolution
from sparkdl.nn.module import Module
from sparkdl.nn.pooling import _AvgPool, _MaxPool
from sparkdl.nn.windows import Sizes, channels, window
from sparkdl.primitives import pooling
from sparkdl.primitives.convolution import Convolution
from sparkdl.primitives.window import Pair, Window


def _flat_window(stride: Pair, padding: Pair | str, dilation: Pair = (1,)) -> Window:
    sides = padding if isinstance(padding, str) else (0, *padding)
    return window((1, *stride), sides, (1, *dilation))


def _along(primitive: Primitive, x: Tensor, *others: Tensor | None) -> Tensor:
    channels(x, None, "length")
    return apply(primitive, x.unsqueeze(2), *others)[:, :, 0]


class Conv1d(_Convolution):
    """`Conv2d` for (batch, in_channels, length).

    The weight is (out_channels, in_channels / groups, kernel_size).
    """

    _axes = ("length",)

    def forward(self, x: Tensor) -> Tensor:
        weight, bias = self._weights((self.out_channels, self._inputs(x) // self.groups))
        geometry = _flat_window(self.stride, self.padding, self.dilation)
        return _along(Convolution(geometry, self.groups), x, weight.unsqueeze(2), bias)


class MaxPool1d(_MaxPool):
    """The largest value in each window along (batch, channels, length)."""

    _axes = 1

    def forward(self, x: Tensor) -> Tensor:
        geometry = _flat_window(self.stride, self.padding, self.dilation)
        return _along(pooling.MaxPool((1, *self.kernel_size), geometry, self.ceil_mode), x)


class AvgPool1d(_AvgPool):
    """The mean of each window along (batch, channels, length)."""

    _axes = 1

    def forward(self, x: Tensor) -> Tensor:
        size, geometry = (1, *self.kernel_size), _flat_window(self.stride, self.padding)
        return _along(
            pooling.AveragePool(size, geometry, self.ceil_mode, self.count_include_pad), x
        )


class _AdaptivePool(Module):
    def __init__(self, output_size: Sizes) -> None:
        (self.output_size,) = _checks.integers("output_size", output_size, 1)


class AdaptiveAvgPool1d(_AdaptivePool):
    """Averages (batch, channels, length) of any length down to `output_size`."""

    def forward(self, x: Tensor) -> Tensor:
        return _along(pooling.AdaptiveAveragePool((None, self.output_size)), x)


class AdaptiveMaxPool1d(_AdaptivePool):
    """The largest value in each of `output_size` even shares of (batch, channels, length)."""

    def forward(self, x: Tensor) -> Tensor:
        return _along(pooling.AdaptiveMaxPool(self.output_size), x)
