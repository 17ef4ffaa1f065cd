"""Element-wise layers. `inplace` is accepted and ignored, since the plan reuses memory itself."""

import math
from typing import Any

from sparkdl import _checks
from sparkdl.language import Operand, Tensor, as_tensor
from sparkdl.language.conditions import where
from sparkdl.language.elementwise import elementwise, sigmoid, tanh
from sparkdl.language.reductions import log_softmax, softmax
from sparkdl.nn.init import constant
from sparkdl.nn.module import Module
from sparkdl.nn.parameters import Weighted

__all__ = [
    "ELU",
    "GELU",
    "GLU",
    "SELU",
    "Hardsigmoid",
    "Hardswish",
    "Hardtanh",
    "LeakyReLU",
    "LogSigmoid",
    "LogSoftmax",
    "Mish",
    "PReLU",
    "ReLU",
    "ReLU6",
    "SiLU",
    "Sigmoid",
    "Softmax",
    "Softplus",
    "Tanh",
    "elu",
    "gelu",
    "glu",
    "hardsigmoid",
    "hardswish",
    "hardtanh",
    "leaky_relu",
    "log_softmax",
    "logsigmoid",
    "mish",
    "prelu",
    "relu",
    "relu6",
    "selu",
    "sigmoid",
    "silu",
    "softmax",
    "softplus",
    "tanh",
]


def relu(input: Tensor, inplace: bool = False) -> Tensor:
    return input.relu()


def relu6(input: Tensor, inplace: bool = False) -> Tensor:
    return elementwise("relu6", input, least="float")


def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    return where(input > 0.0, input, input * negative_slope)


def prelu(input: Tensor, weight: Operand) -> Tensor:
    slopes = as_tensor(weight)
    if slopes.numel() != 1 and slopes.shape != input.shape[1:2]:
        raise ValueError(
            f"expected one slope, or one for each channel of {input.shape}, got {slopes.shape}"
        )
    across = (-1, *[1] * (input.ndim - 2)) if slopes.numel() > 1 else ()
    return where(input > 0.0, input, input * slopes.reshape(across))


def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    # The side that is not taken must stay finite, or its gradient would be 0 * inf.
    return where(input > 0.0, input, input.clamp(max=0.0).expm1() * alpha)


def selu(input: Tensor, inplace: bool = False) -> Tensor:
    return elu(input, 1.6732632423543772) * 1.0507009873554805


def softplus(input: Tensor, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    scaled = input * beta
    return where(scaled > threshold, input, scaled.clamp(max=threshold).exp().log1p() / beta)


def logsigmoid(input: Tensor) -> Tensor:
    below = input < 0.0
    return where(below, input, 0.0) - where(below, input, -input).exp().log1p()


def mish(input: Tensor, inplace: bool = False) -> Tensor:
    return input * softplus(input).tanh()


def hardtanh(
    input: Tensor, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False
) -> Tensor:
    """Unlike `clamp`, it gives no gradient to a value that is on a bound."""
    if min_val > max_val:
        _checks.refuse("max_val", f"at least min_val ({min_val})", max_val)
    return where(input <= min_val, min_val, where(input >= max_val, max_val, input))


def hardsigmoid(input: Tensor, inplace: bool = False) -> Tensor:
    return relu6(input + 3.0) / 6.0


def hardswish(input: Tensor, inplace: bool = False) -> Tensor:
    return input * hardsigmoid(input)


def glu(input: Tensor, dim: int = -1) -> Tensor:
    if (size := input.shape[input._row_axis(dim)]) % 2:
        raise ValueError(f"expected an even size along dim {dim}, got {size}")
    value, gate = input.chunk(2, dim)
    return value * gate.sigmoid()


def silu(input: Tensor, inplace: bool = False) -> Tensor:
    return input * input.sigmoid()


def gelu(input: Tensor, approximate: str = "none") -> Tensor:
    if _checks.choice("approximate", approximate, ("none", "tanh")) == "none":
        return input * elementwise("normal_cdf", input, least="float")
    slope = math.sqrt(8 / math.pi)  # (1 + tanh(u)) / 2 is sigmoid(2 * u)
    return input * (input * (slope + 0.044715 * slope * input * input)).sigmoid()


class _InPlace(Module):
    def __init__(self, inplace: bool = False) -> None:
        _checks.flag("inplace", inplace)


class ReLU(_InPlace):
    """max(x, 0)"""

    def forward(self, x: Tensor) -> Tensor:
        return x.relu()


class ReLU6(_InPlace):
    """min(max(x, 0), 6)"""

    def forward(self, x: Tensor) -> Tensor:
        return relu6(x)


class LeakyReLU(_InPlace):
    """x where it is positive, and negative_slope * x elsewhere."""

    def __init__(self, negative_slope: float = 0.01, inplace: bool = False) -> None:
        super().__init__(inplace)
        self.negative_slope = _checks.number("negative_slope", negative_slope)

    def forward(self, x: Tensor) -> Tensor:
        return leaky_relu(x, self.negative_slope)


class PReLU(Weighted):
    """`LeakyReLU` whose slope is learned: one, or one for each channel along axis 1."""

    def __init__(self, num_parameters: int = 1, init: float = 0.25, **options: Any) -> None:
        super().__init__(**options)
        self.num_parameters = _checks.integer("num_parameters", num_parameters)
        self.init = _checks.number("init", init)

    def forward(self, x: Tensor) -> Tensor:
        return prelu(x, self._parameter("weight", (self.num_parameters,), constant(self.init)))


class ELU(_InPlace):
    """x where it is positive, and alpha * (exp(x) - 1) elsewhere."""

    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        super().__init__(inplace)
        self.alpha = _checks.number("alpha", alpha)

    def forward(self, x: Tensor) -> Tensor:
        return elu(x, self.alpha)


class SELU(_InPlace):
    """1.0507 * elu(x, alpha=1.6733)"""

    def forward(self, x: Tensor) -> Tensor:
        return selu(x)


class Softplus(Module):
    """log(1 + exp(beta * x)) / beta, or x where beta * x is above `threshold`."""

    def __init__(self, beta: float = 1.0, threshold: float = 20.0) -> None:
        self.beta = _checks.number("beta", beta)
        if not self.beta:
            _checks.refuse("beta", "a number other than 0", beta)
        self.threshold = _checks.number("threshold", threshold)

    def forward(self, x: Tensor) -> Tensor:
        return softplus(x, self.beta, self.threshold)


class LogSigmoid(Module):
    """-log(1 + exp(-x))"""

    def forward(self, x: Tensor) -> Tensor:
        return logsigmoid(x)


class Mish(_InPlace):
    """x * tanh(softplus(x))"""

    def forward(self, x: Tensor) -> Tensor:
        return mish(x)


class Hardtanh(_InPlace):
    """min(max(x, min_val), max_val)"""

    def __init__(self, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> None:
        super().__init__(inplace)
        self.min_val = _checks.number("min_val", min_val)
        self.max_val = _checks.number("max_val", max_val, above=self.min_val)

    def forward(self, x: Tensor) -> Tensor:
        return hardtanh(x, self.min_val, self.max_val)


class Hardsigmoid(_InPlace):
    """relu6(x + 3) / 6"""

    def forward(self, x: Tensor) -> Tensor:
        return hardsigmoid(x)


class Hardswish(_InPlace):
    """x * hardsigmoid(x)"""

    def forward(self, x: Tensor) -> Tensor:
        return hardswish(x)


class GLU(Module):
    """a * sigmoid(b), for the two halves of x along `dim`."""

    def __init__(self, dim: int = -1) -> None:
        self.dim = _checks.integer("dim", dim, -8)

    def forward(self, x: Tensor) -> Tensor:
        return glu(x, self.dim)


class SiLU(_InPlace):
    """x * sigmoid(x)"""

    def forward(self, x: Tensor) -> Tensor:
        return silu(x)


class GELU(Module):
    """x times the normal distribution function of x, exact or with `approximate="tanh"`."""

    def __init__(self, approximate: str = "none") -> None:
        self.approximate = _checks.choice("approximate", approximate, ("none", "tanh"))

    def forward(self, x: Tensor) -> Tensor:
        return gelu(x, self.approximate)


class Sigmoid(Module):
    """1 / (1 + exp(-x))"""

    def forward(self, x: Tensor) -> Tensor:
        return x.sigmoid()


class Tanh(Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.tanh()


class _Softmax(Module):
    _log: bool

    def __init__(self, dim: int | None = None) -> None:
        self.dim = _checks.optional_integer("dim", dim, minimum=-8)

    def forward(self, x: Tensor) -> Tensor:
        return (x.log_softmax if self._log else x.softmax)(1 if self.dim is None else self.dim)


class Softmax(_Softmax):
    """exp(x) / sum(exp(x)) along `dim`, which is 1 by default."""

    _log = False


class LogSoftmax(_Softmax):
    """x - log(sum(exp(x))) along `dim`, which is 1 by default."""

    _log = True
