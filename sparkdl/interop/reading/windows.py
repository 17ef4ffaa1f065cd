"""The rules of convolutions and poolings. One over a single axis runs on images one pixel high."""

from collections.abc import Callable, Sequence

from sparkdl import _checks
from sparkdl.interop.reading.rules import reads, require
from sparkdl.interop.reading.values import batch_axes
from sparkdl.language import Tensor, apply
from sparkdl.primitives.convolution import Convolution, TransposedConvolution
from sparkdl.primitives.pooling import AdaptiveAveragePool, AveragePool, MaxPool
from sparkdl.primitives.window import Pair, Window

Sizes = Sequence[int] | None


def _pair(name: str, values: Sizes, x: Tensor, default: int) -> Pair:
    """One value for each axis of `x` that the window slides along, made up to two."""
    if values is not None and len(values) != x.ndim - 2:
        _checks.refuse(name, f"{x.ndim - 2} values", values)
    return (default, default, *(values or ()))[-2:]


def _window(x: Tensor, auto_pad: str, strides: Sizes, pads: Sizes, dilations: Sizes) -> Window:
    if x.ndim not in (3, 4) or any(batch_axes(x.shape)):
        raise ValueError(f"expected a batch of rows of channels and 1 or 2 axes, got {x.shape}")
    require("auto_pad", auto_pad, "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
    if auto_pad != "NOTSET" and any(pads or ()):
        _checks.refuse("pads", f"none with auto_pad={auto_pad}", pads)
    stride, dilation = _pair("strides", strides, x, 1), _pair("dilations", dilations, x, 1)
    if auto_pad.startswith("SAME"):
        return Window(stride, "same" if auto_pad == "SAME_UPPER" else "same_lower", dilation)
    sides = (pads[: x.ndim - 2], pads[x.ndim - 2 :]) if pads else (None, None)
    return Window(stride, _pair("pads", sides[0], x, 0) + _pair("pads", sides[1], x, 0), dilation)


def _on_images(x: Tensor, function: Callable[[Tensor], Tensor]) -> Tensor:
    return function(x) if x.ndim == 4 else function(x.unsqueeze(2))[:, :, 0]


def _filters(x: Tensor, weight: Tensor, bias: Tensor | None, kernel_shape: Sizes) -> Tensor:
    if weight.ndim != x.ndim or any(batch_axes(w.shape) for w in (weight, bias) if w is not None):
        raise ValueError(f"expected weights of {x.ndim} axes for all rows, got {weight.shape}")
    require("kernel_shape", kernel_shape, list(weight.shape[2:]), None)
    return weight if x.ndim == 4 else weight.unsqueeze(2)


@reads("Conv")
def _convolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Sizes = None,
    group: int = 1,
    kernel_shape: Sizes = None,
    pads: Sizes = None,
    strides: Sizes = None,
) -> Tensor:
    primitive = Convolution(_window(x, auto_pad, strides, pads, dilations), group)
    filters = _filters(x, weight, bias, kernel_shape)
    return _on_images(x, lambda images: apply(primitive, images, filters, bias))


@reads("ConvTranspose")
def _transposed(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Sizes = None,
    group: int = 1,
    kernel_shape: Sizes = None,
    output_padding: Sizes = None,
    output_shape: Sizes = None,
    pads: Sizes = None,
    strides: Sizes = None,
) -> Tensor:
    window = _window(x, auto_pad, strides, pads, dilations)
    filters = _filters(x, weight, bias, kernel_shape)
    extra = _pair("output_padding", output_padding, x, 0)
    if output_shape is not None or isinstance(window.padding, str):
        image, taps = (1, *x.shape[2:])[-2:], filters.shape[2:]
        same = window.spread(image, taps, extra)
        size = same if output_shape is None else _pair("output_shape", output_shape, x, 1)
        whole = Window(window.stride, dilation=window.dilation).spread(image, taps, extra)
        surplus = [a - b for a, b in zip(whole, size, strict=True)]
        # Runtimes agree on one missing pixel, which goes at the end, and not on more.
        if min(surplus) < (-1 if output_shape and auto_pad != "SAME_UPPER" else 0):
            raise ValueError(f"expected an output of at most {whole}, got {size}")
        cut = [max(0, each) for each in surplus]
        before = [each // 2 if auto_pad == "SAME_UPPER" else each - each // 2 for each in cut]
        after = [each - first for each, first in zip(cut, before, strict=True)]
        window = Window(window.stride, (*before, *after), window.dilation)
        extra = tuple(a - min(0, b) for a, b in zip(extra, surplus, strict=True))
    primitive = TransposedConvolution(window, group, extra)
    return _on_images(x, lambda images: apply(primitive, images, filters, bias))


def _pooling(
    x: Tensor, kernel_shape: Sizes, window: Window, auto_pad: str, ceil_mode: int
) -> tuple[Pair, Window, bool]:
    size, image = _pair("kernel_shape", kernel_shape, x, 1), (1, *x.shape[2:])[-2:]
    axes = window.slide(image, size, bool(ceil_mode))
    if ceil_mode and auto_pad == "VALID" and axes != window.slide(image, size):
        _checks.refuse("ceil_mode", "0 with auto_pad=VALID, on which runtimes disagree", ceil_mode)
    for axis in axes:
        reach = (axis.taps - 1) * axis.dilation
        leaps = axis.dilation > axis.input and axis.before > 0
        if max(axis.before, axis.after) > reach or leaps:
            _checks.refuse("pads", "ones that leave a pixel in every window", window.padding)
    return size, window, bool(ceil_mode)


@reads("MaxPool")
def _max_pool(
    x: Tensor,
    *,
    kernel_shape: Sizes,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Sizes = None,
    pads: Sizes = None,
    storage_order: int = 0,  # of the second output, which is refused
    strides: Sizes = None,
) -> Tensor:
    window = _window(x, auto_pad, strides, pads, dilations)
    primitive = MaxPool(*_pooling(x, kernel_shape, window, auto_pad, ceil_mode))
    return _on_images(x, lambda images: apply(primitive, images)).type_as(x)


@reads("AveragePool")
def _average_pool(
    x: Tensor,
    *,
    kernel_shape: Sizes,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Sizes = None,
    pads: Sizes = None,
    strides: Sizes = None,
) -> Tensor:
    window = _window(x, auto_pad, strides, pads, dilations)
    geometry = _pooling(x, kernel_shape, window, auto_pad, ceil_mode)
    primitive = AveragePool(*geometry, count_padding=bool(count_include_pad))
    return _on_images(x, lambda images: apply(primitive, images))


@reads("GlobalAveragePool")
def _global_average_pool(x: Tensor) -> Tensor:
    if x.ndim == 4 and batch_axes(x.shape) == [0]:
        return apply(AdaptiveAveragePool((1, 1)), x)
    return x.mean(list(range(2, x.ndim)), keepdim=True)


@reads("GlobalMaxPool")
def _global_max_pool(x: Tensor) -> Tensor:
    return _max_pool(x, kernel_shape=x.shape[2:])
