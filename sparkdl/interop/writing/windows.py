"""The forms of convolutions, poolings and resampling. Paddings are always spelled out."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sparkdl.graph import Shape
from sparkdl.interop.writing.writer import Value, Writer, writes
from sparkdl.primitives.convolution import Convolution, TransposedConvolution
from sparkdl.primitives.pooling import AdaptiveAveragePool, AdaptiveMaxPool, AveragePool, MaxPool
from sparkdl.primitives.resampling import Resampling, Upsample
from sparkdl.primitives.window import Axis


def _geometry(axes: Sequence[Axis]) -> dict[str, list[int]]:
    return {
        "kernel_shape": [axis.taps for axis in axes],
        "strides": [axis.stride for axis in axes],
        "dilations": [axis.dilation for axis in axes],
        "pads": [axis.before for axis in axes] + [axis.after for axis in axes],
    }


@writes(Convolution)
def _convolution(out: Writer, p: Convolution, x: Value, weight: Value, bias: Value | None) -> Value:
    axes = p.window.slide(x.shape[2:], weight.shape[2:])
    return out.op("Conv", x, weight, bias, group=p.groups, **_geometry(axes))


@writes(TransposedConvolution)
def _transposed(
    out: Writer,
    p: TransposedConvolution,
    x: Value,
    weight: Value,
    bias: Value | None,
    target: Value | None = None,
) -> Value:
    image, taps = x.shape[2:], weight.shape[2:]
    size = p.output_size(image, taps, target.shape[1:] if target else None)
    axes = [p.window.axis(i, size[i], image[i], taps[i]) for i in range(2)]
    extra = [
        a.before + a.input + a.after - ((a.output - 1) * a.stride + (a.taps - 1) * a.dilation + 1)
        for a in axes
    ]
    geometry = _geometry(axes) | {"output_padding": extra}
    return out.op("ConvTranspose", x, weight, bias, group=p.groups, **geometry)


def _pooling(p: MaxPool | AveragePool, x: Value) -> dict[str, Any]:
    axes = p.window.slide(x.shape[2:], p.size, p.ceil_mode)
    rounds_up = p.ceil_mode and not isinstance(p.window.padding, str)
    return {**_geometry(axes), "ceil_mode": int(rounds_up)}


@writes(MaxPool)
def _max_pool(out: Writer, p: MaxPool, x: Value) -> Value:
    attributes = _pooling(p, x)
    top, left, bottom, right = attributes["pads"]
    if max(top, bottom) >= p.size[0] or max(left, right) >= p.size[1]:
        # "same" with a dilation needs this much padding, but ONNX Runtime refuses it.
        frame = np.pad(
            np.zeros(x.shape[2:]), [(top, bottom), (left, right)], constant_values=-np.inf
        )
        padded = out.op("Pad", x, out.integers(0, 0, top, left, 0, 0, bottom, right))
        x, attributes["pads"] = out.op("Add", padded, out.constant(frame)), None
    return out.op("MaxPool", x, **attributes)


@writes(AveragePool)
def _average_pool(out: Writer, p: AveragePool, x: Value) -> Value:
    return out.op("AveragePool", x, count_include_pad=int(p.count_padding), **_pooling(p, x))


@writes(AdaptiveAveragePool)
def _adaptive(out: Writer, p: AdaptiveAveragePool, x: Value) -> Value:
    image = x.shape[2:]
    size = p.output_size(image)
    if size == (1, 1):
        return out.op("GlobalAveragePool", x)
    if ratios := _whole_ratios(image, size):
        return out.op("AveragePool", x, kernel_shape=ratios, strides=ratios)
    return _as_products(out, p, x)


@writes(AdaptiveMaxPool)
def _adaptive_max(out: Writer, p: AdaptiveMaxPool, x: Value) -> Value:
    length = x.shape[3]
    if ratios := _whole_ratios((1, length), (1, p.width)):
        return out.op("MaxPool", x, kernel_shape=ratios, strides=ratios)
    spans = ((i * length // p.width, -(-(i + 1) * length // p.width)) for i in range(p.width))
    shares = (out.op("Slice", x, *map(out.integers, (*span, 3))) for span in spans)
    return out.op("Concat", *(out.op("ReduceMax", s, out.integers(3)) for s in shares), axis=3)


@writes(Upsample)
def _upsample(out: Writer, p: Upsample, x: Value) -> Value:
    """Runtimes round fractional scales their own ways, so Resize gets only the plain cases."""
    image = x.shape[2:]
    size = p.output_size(image)
    fractional = p.scale and tuple(np.multiply(image, p.scale)) != size
    if p.mode == "bilinear" and (p.align_corners or not fractional):
        sizes = out.op("Concat", out.op("Shape", x, end=2), out.integers(*size), axis=0)
        rule = "align_corners" if p.align_corners else "half_pixel"
        return out.op(
            "Resize", x, None, None, sizes, mode="linear", coordinate_transformation_mode=rule
        )
    ratios = _whole_ratios(size, image)
    if p.mode == "nearest" and ratios and not fractional:
        repeats = (np.arange(size[i]) // ratios[i] for i in range(2))
        if all(np.array_equal(p.terms(image, i)[1], each) for i, each in enumerate(repeats)):
            rules = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
            return out.op("Resize", x, None, out.constant([1, 1, *ratios]), **rules)
    return _as_products(out, p, x)


def _whole_ratios(large: Shape, small: Shape) -> list[int] | None:
    pairs = list(zip(large, small, strict=True))
    return None if any(a % b for a, b in pairs) else [a // b for a, b in pairs]


def _as_products(out: Writer, p: Resampling, x: Value) -> Value:
    """Any resampling is a matrix along the width, and then one along the height."""
    image = x.shape[2:]
    for i in (1, 0):
        outputs, inputs, weights = p.terms(image, i)
        matrix = np.zeros((image[i], p.output_size(image)[i]))
        np.add.at(matrix, (inputs, outputs), weights)
        x = out.op("Transpose", out.op("MatMul", x, out.constant(matrix)), perm=[0, 1, 3, 2])
    return x
