"""Element-wise layers. `inplace` is accepted and ignored, since the plan reuses memory itself."""

from sparkdl import _checks
from sparkdl.nn.module import Module
from sparkdl.nn.tensor import Tensor, apply
from sparkdl.primitives import activation, dropout
from sparkdl.primitives.activation import Activation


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
        return apply(Activation("relu6"), x)


class LeakyReLU(_InPlace):
    """x where it is positive, and negative_slope * x elsewhere."""

    def __init__(self, negative_slope: float = 0.01, inplace: bool = False) -> None:
        super().__init__(inplace)
        self.negative_slope = _checks.number("negative_slope", negative_slope)

    def forward(self, x: Tensor) -> Tensor:
        return apply(Activation("leaky_relu", self.negative_slope), x)


class SiLU(_InPlace):
    """x * sigmoid(x)"""

    def forward(self, x: Tensor) -> Tensor:
        return apply(Activation("silu"), x)


class GELU(Module):
    """x times the normal distribution function of x, exact or with `approximate="tanh"`."""

    def __init__(self, approximate: str = "none") -> None:
        self.approximate = _checks.choice("approximate", approximate, ("none", "tanh"))

    def forward(self, x: Tensor) -> Tensor:
        return apply(Activation("gelu" if self.approximate == "none" else "gelu_tanh"), x)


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
        axis = x._row_axis(1 if self.dim is None else self.dim)
        return apply(activation.Softmax(axis, self._log), x)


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
        return apply(dropout.Dropout(self.p), x)
