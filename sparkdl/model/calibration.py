"""Choosing one product's int8 weights from a sample of its inputs, and judging the result."""

from typing import NamedTuple

import numpy as np

from sparkdl.graph import Array
from sparkdl.primitives.int8 import LARGEST_PAIR

# A channel that is quiet in the sample may not stay so. It counts as this part of the median one.
_QUIETEST = 0.25


class Int8Weights(NamedTuple):
    """The operands of `Int8MatMul`, with `integers` not yet packed."""

    integers: Array
    centres: Array
    factors: Array
    scales: Array
    totals: Array
    bias: Array


def calibrated(matrix: Array, bias: Array, inputs: Array) -> Int8Weights:
    """For `inputs @ matrix + bias`.

    A few channels of a transformer are far larger than the rest, and would take all of a row's 8
    bits. So each channel's mean moves into the bias, and it is scaled until it reaches as far as
    its weights do, which is SmoothQuant (Xiao and others, 2023) at a strength of one half.
    """
    centres = inputs.mean(0, np.float64).astype(matrix.dtype)
    largest = np.abs(matrix).max(1).astype(np.float64)
    effects = np.abs(inputs - centres).max(0) * largest
    floor = _QUIETEST * np.median(effects[effects > 0]) if effects.any() else 1
    factors = (largest / np.sqrt(np.maximum(effects, floor))).astype(matrix.dtype)
    smoothed = matrix / np.where(factors > 0, factors, 1)[:, None]
    pairs = np.add.reduceat(smoothed, np.arange(0, len(smoothed), 2))
    # Rounding may add 1 to a pair.
    scales = np.maximum(np.abs(smoothed).max(0), np.abs(pairs).max(0)) / (LARGEST_PAIR - 1)
    integers = np.rint(smoothed / np.where(scales > 0, scales, 1))
    bias = bias + centres.astype(np.float64) @ matrix
    return Int8Weights(integers, centres, factors, scales, integers.sum(0), bias)


def product(inputs: Array, weights: Int8Weights) -> Array:
    """What the kernel computes, in plain NumPy."""
    x = (inputs - weights.centres) * weights.factors
    spans = x.max(1, keepdims=True, initial=0) - x.min(1, keepdims=True, initial=0)
    steps = np.where(spans > 0, spans / 254, 1)
    result: Array = np.rint(x / steps) @ weights.integers * steps * weights.scales + weights.bias
    return result


def relative_error(matrix: Array, bias: Array, inputs: Array, weights: Int8Weights) -> float:
    """The root mean square over rows of the error's length, as a part of the row's distance from
    the mean result. So a few huge rows cannot hide the harm to the others."""
    exact = (inputs @ matrix + bias).astype(np.float64)
    errors = np.square(product(inputs, weights) - exact).sum(1)
    sizes = np.square(exact - exact.mean(0)).sum(1)
    if not sizes.any():  # one row, or a product whose result never changes
        return np.inf
    return float(np.sqrt(np.mean(errors / np.maximum(sizes, np.median(sizes[sizes > 0])))))
