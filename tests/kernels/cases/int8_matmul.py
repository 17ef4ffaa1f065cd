import numpy as np

from sparkdl.primitives.int8 import packed
from tests.kernels.case import Call, case, coin, normal, width
from tests.kernels.cases.convolution import finish
from tests.kernels.cases.matmul import followed_by_expression, one_matrix, with_contiguous_rows
from tests.kernels.expressions import quarters


def weights(rng, depth, columns):
    """Of any bytes whose pairs add up to -128 to 128."""
    b = rng.integers(-127, 128, (depth, columns))
    before = b[: depth - 1 : 2]
    b[1::2] = np.clip(b[1::2], -128 - before, 128 - before)
    return b


def levels(rng, rows, depth):
    """Integers that span 254 with zero, in each row. The ends are in its first two places."""
    lows = -rng.integers(0, 255, (rows, 1)) * (depth > 1)
    values = lows + rng.integers(0, 255, (rows, depth))
    values[:, :2] = np.hstack([lows + 254, lows])[:, :depth]
    return values


def operands(rng, x, b, scales):
    depth = len(b)
    centres, factors = quarters(rng, depth), 2.0 ** rng.integers(-2, 3, depth)
    arguments = {"a": with_contiguous_rows(rng, x.shape)(x / factors + centres), "b": packed(b)}
    arguments |= {"centres": centres, "factors": factors, "vnni": coin(rng)}
    return arguments | {"scales": scales, "totals": b.sum(0, float)}


@case("int8_matmul")
@case("int8_matmul")
def int8_matmul(rng):
    rows, depth, columns = one_matrix(rng)[1]
    b, whole, scales = weights(rng, depth, columns), levels(rng, rows, depth), normal(rng, columns)
    # What rounding takes away is far from a half, so that both types round alike.
    lost = rng.integers(-3, 4, whole.shape) / 8
    inside = (whole.min(1, keepdims=True) < whole) & (whole < whole.max(1, keepdims=True))
    steps = rng.integers(0, 40, (rows, 1)) / 64
    sums = whole @ b * steps * scales
    epilogue, out = finish(rng, sums, "out", with_contiguous_rows(rng, sums.shape))
    return Call(operands(rng, (whole + lost * inside) * steps, b, scales) | epilogue, {"out": out})


@case("int8_matmul")
def not_finite(rng):
    rows, depth, columns = 7, width(rng), width(rng)
    b, x = weights(rng, depth, columns), levels(rng, rows, depth).astype(float)
    out = x @ b
    for row, value in zip((1, 3, 4), (np.nan, np.inf, -np.inf), strict=True):
        x[row, rng.integers(depth)], out[row] = value, np.nan
    return Call(operands(rng, x, b, np.ones(columns)), {"out": out})


@case("int8_matmul")
def with_expression(rng):
    rows, depth, columns = one_matrix(rng)[1]
    b, x = rng.integers(-1, 2, (depth, columns)), levels(rng, rows, depth) / 64
    bias = quarters(rng, columns)
    arguments = operands(rng, x, b, np.full(columns, 0.25)) | {"bias": bias}
    return followed_by_expression(rng, arguments, x @ b / 4 + bias)
