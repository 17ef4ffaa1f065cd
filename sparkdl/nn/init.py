"""Initial values, for a layer's `weight_init` and `bias_init`. Formulas are `torch.nn.init`'s."""

import math
from dataclasses import dataclass
from typing import Any

from sparkdl import _checks
from sparkdl.graph import Distribution, Shape

__all__ = [
    "Initializer",
    "bilinear",
    "constant",
    "kaiming_normal",
    "kaiming_uniform",
    "normal",
    "ones",
    "orthogonal",
    "uniform",
    "xavier_normal",
    "xavier_uniform",
    "zeros",
]

_GAINS = {"linear": 1.0, "sigmoid": 1.0, "tanh": 5 / 3, "relu": math.sqrt(2)}


@dataclass(frozen=True, repr=False)
class Initializer:
    """What the functions here return."""

    _text: str
    _base: Distribution
    _fans: tuple[float, float] | None = None  # `_base` is divided by sqrt(this . (in, out))

    def _distribution(self, shape: Shape) -> Distribution:
        base = self._base
        if not base.suits(shape) or (self._fans and len(shape) < 2):
            raise ValueError(f"expected a weight with more axes for {self}, got shape {shape}")
        if self._fans is None:
            return base
        fan = (self._fans[0] * shape[1] + self._fans[1] * shape[0]) * math.prod(shape[2:])
        return Distribution(base.kind, base.a / math.sqrt(fan), base.b / math.sqrt(fan))

    def __repr__(self) -> str:
        return self._text


def constant(val: float) -> Initializer:
    val = _checks.number("val", val)
    return Initializer(f"constant({val})", Distribution("constant", val))


def zeros() -> Initializer:
    return constant(0)


def ones() -> Initializer:
    return constant(1)


def uniform(a: float = 0.0, b: float = 1.0) -> Initializer:
    a = _checks.number("a", a)
    b = _checks.number("b", b, minimum=a)
    return Initializer(f"uniform({a}, {b})", Distribution("uniform", a, b))


def normal(mean: float = 0.0, std: float = 1.0) -> Initializer:
    mean, std = _checks.number("mean", mean), _checks.number("std", std, minimum=0)
    return Initializer(f"normal({mean}, {std})", Distribution("normal", mean, std))


def xavier_uniform(gain: float = 1.0) -> Initializer:
    """Uniform, with deviation `gain * sqrt(2 / (fan_in + fan_out))`."""
    return _xavier("uniform", gain)


def xavier_normal(gain: float = 1.0) -> Initializer:
    """Normal, with deviation `gain * sqrt(2 / (fan_in + fan_out))`."""
    return _xavier("normal", gain)


def kaiming_uniform(
    a: float = 0.0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> Initializer:
    """Uniform, with deviation `gain / sqrt(fan)`. `a` is the leaky relu's slope."""
    return _kaiming("uniform", a, mode, nonlinearity)


def kaiming_normal(
    a: float = 0.0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> Initializer:
    """Normal, with deviation `gain / sqrt(fan)`. `a` is the leaky relu's slope."""
    return _kaiming("normal", a, mode, nonlinearity)


def orthogonal(gain: float = 1.0) -> Initializer:
    gain = _checks.number("gain", gain)
    return Initializer(f"orthogonal({gain})", Distribution("orthogonal", gain))


def bilinear() -> Initializer:
    """Makes each filter of a transposed convolution a bilinear upsampling."""
    return Initializer("bilinear()", Distribution("bilinear"))


def _xavier(kind: Any, gain: float) -> Initializer:
    gain = _checks.number("gain", gain, minimum=0)
    return Initializer(f"xavier_{kind}({gain})", _centred(kind, gain), (0.5, 0.5))


def _kaiming(kind: Any, a: float, mode: str, nonlinearity: str) -> Initializer:
    gains = _GAINS | {"leaky_relu": math.sqrt(2) / math.hypot(1, a := _checks.number("a", a))}
    gain = gains[_checks.choice("nonlinearity", nonlinearity, gains)]
    inward = _checks.choice("mode", mode, ("fan_in", "fan_out")) == "fan_in"
    text = f"kaiming_{kind}({a}, {mode!r}, {nonlinearity!r})"
    return Initializer(text, _centred(kind, gain), (1, 0) if inward else (0, 1))


def _centred(kind: Any, deviation: float) -> Distribution:
    bound = math.sqrt(3) * deviation
    return Distribution(kind, *((-bound, bound) if kind == "uniform" else (0.0, deviation)))
