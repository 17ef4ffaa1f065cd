"""Element-wise layers. `inplace` is accepted and ignored, since the plan reuses memory itself."""

import math

from sparkdl import _checks
from sparkdl.language import Tensor, apply
from sparkdl.language.conditions import where
from sparkdl.language.elementwise import elementwise
from sparkdl.nn.module import Module
from sparkdl.primitives import elementwise as primitives


def relu6(input: Tensor, inplace: bool = False) -> Tensor:
    return elementwise("relu6", input, least="float")


def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    return where(input > 0.0, input, input * negative_slope)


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


class Dropout(_InPlace):
    """In training, zeroes each value with probability `p` and divides the rest by 1 - p."""

    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        super().__init__(inplace)
        self.p = _checks.number("p", p, 0, 1)

    def forward(self, x: Tensor) -> Tensor:
        return apply(primitives.Dropout(self.p), x)
