"""Functions of each value that are written with the others, and fuse with them."""

import math

from sparkdl.language.conditions import where
from sparkdl.language.elementwise import cos, exp, expm1, log, log1p, maximum, minimum, sin, trunc
from sparkdl.language.tensor import Operand, Tensor, as_tensor, method, promoted


@method
def log2(input: Operand) -> Tensor:
    return log(input) / math.log(2)


@method
def log10(input: Operand) -> Tensor:
    return log(input) / math.log(10)


@method
def exp2(input: Operand) -> Tensor:
    return 2.0 ** as_tensor(input)


@method
def logit(input: Operand, eps: float | None = None) -> Tensor:
    x = as_tensor(input, "float")
    x = x if eps is None else x.clamp(eps, 1 - eps)
    return log(x) - log1p(-x)


@method
def logaddexp(input: Operand, other: Operand) -> Tensor:
    high, low = maximum(input, other), minimum(input, other)
    return high + log1p(exp(where(high.isinf(), -math.inf, low - high)))


@method
def xlogy(input: Operand, other: Operand) -> Tensor:
    """input * log(other), and 0 where `input` is."""
    x, y = promoted(input, other, least="float")
    return x * log(where((x == 0) & ((y <= 0) | y.isinf()), 1.0, y))


@method
def tan(input: Operand) -> Tensor:
    return sin(input) / cos(input)


@method
def sinh(input: Operand) -> Tensor:
    x = as_tensor(input, "float")
    return (expm1(x) - expm1(-x)) * 0.5


@method
def cosh(input: Operand) -> Tensor:
    x = as_tensor(input, "float")
    return (exp(x) + exp(-x)) * 0.5


@method
def atanh(input: Operand) -> Tensor:
    x = as_tensor(input, "float")
    return (log1p(x) - log1p(-x)) * 0.5


@method
def atan2(input: Operand, other: Operand) -> Tensor:
    """By Newton's method, from a guess within 0.08. Each step cubes the error, and the last gives
    the gradient."""
    y, x = promoted(input, other, least="float")
    scale = maximum(x.abs(), y.abs()).detach()
    y, x = (
        where(each.isinf(), each.sign(), each / where(scale == 0, 1.0, scale)) for each in (y, x)
    )
    y, x = where(scale == 0, y.detach(), y), where(scale == 0, (1 / x).sign(), x)
    angle = y.abs() / (x.abs() + y.abs()) * (math.pi / 2)
    angle = where(x < 0, math.pi - angle, angle) * where(1 / y < 0, -1.0, 1.0)
    for _ in range(3):
        angle = angle.detach()
        angle = angle + (y * cos(angle) - x * sin(angle)) / (x * cos(angle) + y * sin(angle))
    return angle


@method
def atan(input: Operand) -> Tensor:
    return atan2(input, 1.0)


@method
def asin(input: Operand) -> Tensor:
    x = as_tensor(input, "float")
    return 2 * atan2(x, 1 + (1 - x * x).sqrt())


@method
def acos(input: Operand) -> Tensor:
    x = as_tensor(input, "float")
    return atan2((1 - x * x).sqrt(), x)


@method
def frac(input: Operand) -> Tensor:
    return as_tensor(input) - trunc(input)


@method
def lerp(input: Tensor, end: Operand, weight: Operand) -> Tensor:
    return input + (end - input) * weight


@method
def addcmul(input: Tensor, tensor1: Tensor, tensor2: Operand, *, value: float = 1) -> Tensor:
    return input + value * tensor1 * tensor2


@method
def addcdiv(input: Tensor, tensor1: Tensor, tensor2: Operand, *, value: float = 1) -> Tensor:
    return input + value * tensor1 / tensor2
