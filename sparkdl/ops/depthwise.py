"""Depthwise convolution and its two gradients, with TensorFlow's operands.

The filter is (kH, kW, C, M) for "NHWC" and (M, C, kH, kW) for "NCHW". Output channel `c * M + m`
is input channel c through filter m.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import ArrayLike

from sparkdl import _checks
from sparkdl.engine.backward import Gradients
from sparkdl.engine.eager import evaluate
from sparkdl.graph import Array, Builder, Shape
from sparkdl.language import Tensor, apply, as_tensor
from sparkdl.nn.windows import Sizes, checked_padding, window
from sparkdl.ops.operands import floats
from sparkdl.primitives.convolution import Convolution
from sparkdl.primitives.window import CHANNELS_LAST, Window


@dataclass(frozen=True)
class _Setting:
    """Each order takes the caller's axes to ours, or back."""

    window: Window
    images: Shape
    images_back: Shape
    filter: Shape  # to (C, M, kH, kW)

    @classmethod
    def of(cls, stride: Sizes, padding: Sizes | str, data_format: str) -> "_Setting":
        geometry = window(_checks.integers("stride", stride, 2), checked_padding(padding))
        if _checks.choice("data_format", data_format, ("NHWC", "NCHW")) == "NHWC":
            return cls(geometry, (0, 3, 1, 2), CHANNELS_LAST, (2, 3, 0, 1))
        return cls(geometry, (0, 1, 2, 3), (0, 1, 2, 3), (1, 0, 2, 3))

    def convolution(self, x: Sequence[int], filter: Sequence[int]) -> Convolution:
        if len(x) != 4 or len(filter) != 4:
            raise ValueError(f"expected an input and a filter of 4 axes, got {x} and {filter}")
        channels, filtered = x[self.images[1]], filter[self.filter[0]]
        if channels != filtered:
            raise ValueError(
                f"filter: expected {channels} channels, got {filtered} (shape {filter})"
            )
        return Convolution(self.window, channels)


def _output(x: Tensor, filter: Tensor, setting: _Setting) -> Tensor:
    convolution = setting.convolution(x.shape, filter.shape)
    weight = filter.permute(setting.filter).flatten(0, 1).unsqueeze(1)
    return apply(convolution, x.permute(setting.images), weight, None).permute(setting.images_back)


def _gradient(given: Tensor, dy: Tensor, shape: Shape, setting: _Setting, of_input: bool) -> Tensor:
    """Of the operand that has only a shape. Its values do not matter, so they are never read."""
    builder = Builder.current()
    blank = builder.given("%blank", "float", shape, tracked=True)
    operands = (Tensor(blank), given) if of_input else (given, Tensor(blank))
    y = _output(*operands, setting)
    if dy.shape != y.shape:
        raise ValueError(f"grad_output: expected shape {y.shape}, got {dy.shape}")
    gradient = Gradients(builder, [(y._value(), dy._value())]).of(blank)
    assert gradient is not None
    return Tensor(gradient)


def depthwise_conv2d(
    input: Tensor | ArrayLike,
    filter: Tensor | ArrayLike,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    data_format: str = "NHWC",
) -> Any:
    """On arrays it runs at once. In `forward` it is traced, with gradients for both operands."""
    setting = _Setting.of(stride, padding, data_format)
    if isinstance(input, Tensor) or isinstance(filter, Tensor):
        return _output(as_tensor(input), as_tensor(filter), setting)
    return evaluate(_output, floats(4, input=input, filter=filter), setting)


def depthwise_conv2d_backprop_input(
    input_shape: Sequence[int],
    filter: ArrayLike,
    grad_output: ArrayLike,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    data_format: str = "NHWC",
) -> Array:
    setting = _Setting.of(stride, padding, data_format)
    operands = floats(4, filter=filter, grad_output=grad_output)
    return evaluate(_gradient, operands, _checks.sizes("input_shape", input_shape), setting, True)


def depthwise_conv2d_backprop_filter(
    input: ArrayLike,
    filter_shape: Sequence[int],
    grad_output: ArrayLike,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    data_format: str = "NHWC",
) -> Array:
    """Summed over the batch."""
    setting = _Setting.of(stride, padding, data_format)
    operands = floats(4, input=input, grad_output=grad_output)
    shape = _checks.sizes("filter_shape", filter_shape)
    return evaluate(_gradient, operands, shape, setting, False)
