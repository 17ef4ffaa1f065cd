import math
from collections.abc import Callable
from typing import Any

from sparkdl import _checks
from sparkdl.graph import Shape
from sparkdl.language import Operand, Tensor, apply
from sparkdl.nn.parameters import Weighted, within
from sparkdl.nn.windows import Sizes, channels, checked_padding, window
from sparkdl.primitives.convolution import Convolution, TransposedConvolution

__all__ = ["Conv2d", "ConvTranspose2d", "conv2d", "conv_transpose2d"]


def conv2d(
    input: Tensor,
    weight: Operand,
    bias: Operand | None = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    return apply(Convolution(window(stride, padding, dilation), groups), input, weight, bias)


def conv_transpose2d(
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
    """With a `target`, the output takes the size of that tensor's last two axes."""
    geometry = window(stride, padding, dilation)
    extra = _output_padding(output_padding, geometry.stride, geometry.padding, geometry.dilation)
    return apply(TransposedConvolution(geometry, groups, extra), input, weight, bias, target)


def _output_padding(given: Sizes, stride: Shape, padding: Shape | str, dilation: Shape) -> Shape:
    extras = _checks.integers("output_padding", given, len(stride), minimum=0)
    if padding == "same" and any(extras):
        _checks.refuse("output_padding", '0 with padding="same"', given)
    if any(extra >= max(bounds) for extra, *bounds in zip(extras, stride, dilation, strict=True)):
        expected = f"less than the stride {stride} or the dilation {dilation}"
        _checks.refuse("output_padding", expected, given)
    return extras


class _Convolution(Weighted):
    _axes: tuple[str, ...] = ("height", "width")

    def __init__(
        self,
        in_channels: int | None,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        **options: Any,
    ) -> None:
        _checks.choice("padding_mode", options.pop("padding_mode", "zeros"), ["zeros"])
        super().__init__(**options)
        count = len(self._axes)
        self.in_channels = _checks.optional_integer("in_channels", in_channels)
        self.out_channels = _checks.integer("out_channels", out_channels)
        self.kernel_size = _checks.integers("kernel_size", kernel_size, count)
        self.stride = _checks.integers("stride", stride, count)
        self.padding = checked_padding(padding, count)
        self.dilation = _checks.integers("dilation", dilation, count)
        self.groups = _checks.integer("groups", groups)
        self.bias = _checks.flag("bias", bias)
        self._check_groups(self.in_channels)

    def _check_groups(self, inputs: int | None) -> None:
        for name, count in (("in_channels", inputs), ("out_channels", self.out_channels)):
            if count and count % self.groups:
                _checks.refuse("groups", f"a divisor of {name} ({count})", self.groups)

    def _inputs(self, x: Tensor) -> int:
        inputs = channels(x, self.in_channels, *self._axes)
        self._check_groups(inputs)
        return inputs

    def _weights(self, leading: Shape, **details: Any) -> tuple[Tensor, Tensor | None]:
        shape = (*leading, *self.kernel_size)
        default = within(math.prod(shape[1:]))
        weight = self._parameter("weight", shape, default, **details)
        return weight, self._parameter("bias", (self.out_channels,), default) if self.bias else None


class Conv2d(_Convolution):
    """Cross-correlation of (batch, in_channels, height, width) images.

    The weight is (out_channels, in_channels / groups, *kernel_size). With `groups=in_channels` it
    is depthwise. `padding="same"` gives an output of ceil(size / stride), at any stride.
    """

    def forward(self, x: Tensor) -> Tensor:
        weights = self._weights((self.out_channels, self._inputs(x) // self.groups))
        return conv2d(x, *weights, self.stride, self.padding, self.dilation, self.groups)


class _Transposed(_Convolution):
    def __init__(
        self,
        in_channels: int | None,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Sizes = 1,
        **options: Any,
    ) -> None:
        super().__init__(
            in_channels,
            out_channels,
            kernel_size,
            stride,
            padding,
            dilation,
            groups,
            bias,
            **options,
        )
        self.output_padding = _output_padding(
            output_padding, self.stride, self.padding, self.dilation
        )

    def _through(self, function: Callable[..., Tensor], x: Tensor, target: Tensor | None) -> Tensor:
        inputs, depth = self._inputs(x), self.out_channels // self.groups
        bigdl_shape = (self.groups, inputs // self.groups, depth, *self.kernel_size)
        weights = self._weights((inputs, depth), other_shape=bigdl_shape)
        geometry = self.stride, self.padding, self.output_padding, self.groups, self.dilation
        return function(x, *weights, *geometry, target=target)


class ConvTranspose2d(_Transposed):
    """The input gradient of a convolution, as a layer. Each side of the output is

        (size - 1) * stride - 2 * padding + dilation * (kernel_size - 1) + output_padding + 1,

    or size * stride with `padding="same"`. Given a second input, the output takes the size of that
    one's last two axes. The weight is (in_channels, out_channels / groups, *kernel_size).
    """

    def forward(self, x: Tensor, target: Tensor | None = None) -> Tensor:
        return self._through(conv_transpose2d, x, target)
