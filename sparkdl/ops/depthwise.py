"""Depthwise convolution and its two gradients, with TensorFlow's operands.

The filter is (kH, kW, C, M) for "NHWC" and (M, C, kH, kW) for "NCHW". Output channel `c * M + m`
is input channel c through filter m.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from numpy.typing import ArrayLike

from sparkdl import _checks
from sparkdl.engine.eager import evaluate
from sparkdl.graph import Array, Emitter, Shape, View
from sparkdl.nn.tensor import Tensor, apply, as_tensor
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

    def lower(self, emit: Emitter, x: View, filter: View) -> Any:
        convolution = self.convolution(x.shape, filter.shape)
        weight = emit.dense(filter.permute(self.filter))
        weight = weight.reshape(-1, 1, *weight.shape[2:])
        return convolution.lower(emit, x.permute(self.images), weight, None)

    def gradients(self, emit: Emitter, x: View, filter: View, dy: View) -> Any:
        y, backward = self.lower(emit, x, filter)
        expected = y.permute(self.images_back).shape
        if dy.shape != expected:
            raise ValueError(f"grad_output: expected shape {expected}, got {dy.shape}")
        # Of forward's calls, backward needs only those that lay out the operand that has values.
        blank = {y.buffer, (x if x.tracked else filter).buffer}
        emit.calls = [call for call in emit.calls if blank.isdisjoint(call.buffers())]
        return backward(dy.permute(self.images))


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
        images, weight = as_tensor(input), as_tensor(filter)
        convolution = setting.convolution(images.shape, weight.shape)
        weight = weight.permute(setting.filter).flatten(0, 1).unsqueeze(1)
        output = apply(convolution, images.permute(setting.images), weight, None)
        return output.permute(setting.images_back)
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
    return evaluate(_input_gradient, operands, _checks.sizes("input_shape", input_shape), setting)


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
    return evaluate(_filter_gradient, operands, shape, setting)


def _output(emit: Emitter, x: View, filter: View, setting: _Setting) -> Any:
    y, _ = setting.lower(emit, x, filter)
    return y.permute(setting.images_back)


def _input_gradient(emit: Emitter, filter: View, dy: View, shape: Shape, setting: _Setting) -> Any:
    dx, _, _ = setting.gradients(emit, replace(emit.new(shape), tracked=True), filter, dy)
    return dx.permute(setting.images_back)


def _filter_gradient(emit: Emitter, x: View, dy: View, shape: Shape, setting: _Setting) -> Any:
    filter = replace(emit.new(shape), tracked=True)
    _, dweight, _ = setting.gradients(emit, x, filter, dy)
    # Both filter orders are their own inverses.
    return dweight.reshape(*filter.permute(setting.filter).shape).permute(setting.filter)
