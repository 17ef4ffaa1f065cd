import math
from typing import Any

from sparkdl import _checks
from sparkdl.graph import Shape
from sparkdl.language import Tensor, apply
from sparkdl.nn.parameters import Weighted, within
from sparkdl.nn.windows import Sizes, channels, checked_padding, window
from sparkdl.primitives.convolution import Convolution, TransposedConvolution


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
        geometry = window(self.stride, self.padding, self.dilation)
        return apply(Convolution(geometry, self.groups), x, *weights)


class ConvTranspose2d(_Convolution):
    """The input gradient of a convolution, as a layer. Each side of the output is

        (size - 1) * stride - 2 * padding + dilation * (kernel_size - 1) + output_padding + 1,

    or size * stride with `padding="same"`. Given a second input, the output takes the size of that
    one's last two axes. The weight is (in_channels, out_channels / groups, *kernel_size).
    """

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
        self.output_padding = _checks.integers("output_padding", output_padding, 2, minimum=0)
        if self.padding == "same" and any(self.output_padding):
            _checks.refuse("output_padding", '0 with padding="same"', output_padding)
        for extra, *bounds in zip(self.output_padding, self.stride, self.dilation, strict=True):
            if extra >= max(bounds):
                expected = f"less than the stride {self.stride} or the dilation {self.dilation}"
                _checks.refuse("output_padding", expected, output_padding)

    def forward(self, x: Tensor, target: Tensor | None = None) -> Tensor:
        inputs, depth = self._inputs(x), self.out_channels // self.groups
        bigdl_shape = (self.groups, inputs // self.groups, depth, *self.kernel_size)
        weights = self._weights((inputs, depth), other_shape=bigdl_shape)
        geometry = window(self.stride, self.padding, self.dilation)
        primitive = TransposedConvolution(geometry, self.groups, self.output_padding)
        return apply(primitive, x, *weights, target)
