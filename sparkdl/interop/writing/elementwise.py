"""The forms of constants, casts, noise, and functions of values that are in the same place."""

import math
from collections.abc import Callable

import numpy as np

from sparkdl.interop.elements import ELEMENTS
from sparkdl.interop.patterns import A, B, Pattern, match
from sparkdl.interop.writing.writer import Value, Writer, writes
from sparkdl.nn import functional as F
from sparkdl.primitives import elementwise

# The others are named as ours are, with a capital.
_OPERATORS = {
    "eq": "Equal",
    "lt": "Less",
    "le": "LessOrEqual",
    "maximum": "Max",
    "minimum": "Min",
    "bitwise_and": "BitwiseAnd",
    "bitwise_or": "BitwiseOr",
    "bitwise_xor": "BitwiseXor",
}


@writes(elementwise.Constant)
def _constant(out: Writer, p: elementwise.Constant) -> Value:
    values = np.array(p.values, p.dtype).reshape(p.shape)
    if p.dtype != "float":
        return out.constant(values, p.dtype)
    largest = np.finfo(np.float32).max  # which stands for a float64 model's
    return out.constant(np.where(np.isinf(values), values, values.clip(-largest, largest)))


@writes(elementwise.Arange)
def _arange(out: Writer, p: elementwise.Arange) -> Value:
    end = out.op("Squeeze", out.sizes((p.size,)))
    return out.op("Range", out.constant(0, np.int64), end, out.constant(1, np.int64))


@writes(elementwise.Cast)
def _cast(out: Writer, p: elementwise.Cast, x: Value) -> Value:
    return out.cast(x, p.dtype)


@writes(elementwise.Detach)
def _detach(out: Writer, p: elementwise.Detach, x: Value) -> Value:
    return x


@writes(elementwise.Random)
def _random(out: Writer, p: elementwise.Random, like: Value) -> Value:
    return out.op("RandomUniformLike", like, dtype=ELEMENTS["float"])


@writes(elementwise.Dropout)
def _dropout(out: Writer, p: elementwise.Dropout, x: Value) -> Value:
    """It does nothing in inference, but carries the ratio, which ONNX wants below 1."""
    return out.op("Dropout", x, out.constant(p.p)) if np.float32(p.p) < 1 else x


@writes(elementwise.Elementwise)
def _elementwise(out: Writer, p: elementwise.Elementwise, *operands: Value) -> Value:
    for pattern, form in _IDIOMS.items() if out.result.dtype == "float" else ():
        if found := match(pattern, out.result):
            return form(out, out.written(found[0]), *found[1])
    if operands[-1].dtype == "bool":
        return _on_bools(out, p.function, *operands)
    return _function(out, p.function, *operands)


def _function(out: Writer, name: str, *operands: Value) -> Value:
    if name in _SPELLED_OUT:
        return _SPELLED_OUT[name](out, *operands)
    return out.op(_OPERATORS.get(name, name.capitalize()), *operands)


def _on_bools(out: Writer, name: str, *operands: Value) -> Value:
    """ONNX does not order bools, and ONNX Runtime does not choose between them."""
    if name in ("maximum", "minimum"):
        return out.op("Or" if name == "maximum" else "And", *operands)
    if name in ("eq", "ne"):
        return _function(out, name, *operands)
    floats = [out.cast(each, "float") for each in operands[-2:]]
    return out.cast(_function(out, name, *operands[:-2], *floats), "bool")


def _clip(out: Writer, x: Value, low: float | None, high: float | None) -> Value:
    """Without bounds of its own, Clip would take infinities to the largest finite numbers."""
    bounds = -math.inf if low is None else low, math.inf if high is None else high
    with np.errstate(over="ignore"):
        return out.op("Clip", x, *map(out.constant, bounds))


def _expm1(out: Writer, x: Value) -> Value:
    """tanh(x / 2) * (exp(x) + 1), which keeps its digits near 0."""
    half = out.op("Tanh", out.op("Mul", x, out.constant(0.5)))
    return out.op("Mul", half, out.op("Add", out.op("Exp", x), out.constant(1)))


def _log1p(out: Writer, x: Value) -> Value:
    """log(1 + x), less what the rounding of that sum added near 0."""
    one, near = out.constant(1), _clip(out, x, -0.5, 1)
    rounded = out.op("Add", near, one)
    excess = out.op("Div", out.op("Sub", out.op("Sub", rounded, one), near), rounded)
    return out.op("Sub", out.op("Log", out.op("Add", x, one)), excess)


def _normal_cdf(out: Writer, x: Value) -> Value:
    erf = out.op("Erf", out.op("Div", x, out.constant(math.sqrt(2))))
    return out.op("Mul", out.op("Add", erf, out.constant(1)), out.constant(0.5))


def _remainder(out: Writer, a: Value, b: Value) -> Value:
    """ONNX's remainder of floats has the sign of `a`, and ours that of `b`."""
    if a.dtype == "int64":
        return out.op("Mod", a, b)
    rest = out.op("Mod", a, b, fmod=1)
    opposed = out.op("Less", out.op("Mul", rest, out.op("Sign", b)), out.constant(0))
    return out.op("Where", opposed, out.op("Add", rest, b), rest)


def _floor_divide(out: Writer, a: Value, b: Value) -> Value:
    whole = out.op("Div", out.op("Sub", a, _remainder(out, a, b)), b)
    if a.dtype == "int64":
        return whole
    by_zero = out.op("Equal", b, out.constant(0))
    return out.op("Where", by_zero, out.op("Div", a, b), out.op("Round", whole))


def _gated(out: Writer, y: Value, gradient: Value, ceiling: float) -> Value:
    zero = out.constant(0)
    inside = out.op("And", out.op("Less", zero, y), out.op("Less", y, out.constant(ceiling)))
    return out.op("Where", inside, gradient, zero)


_SPELLED_OUT: dict[str, Callable[..., Value]] = {
    "ne": lambda out, a, b: out.op("Not", out.op("Equal", a, b)),
    "trunc": lambda out, x: out.op("Mul", out.op("Sign", x), out.op("Floor", out.op("Abs", x))),
    "relu6": lambda out, x: _clip(out, x, 0, 6),
    "relu_gradient": lambda out, y, gradient: _gated(out, y, gradient, math.inf),
    "relu6_gradient": lambda out, y, gradient: _gated(out, y, gradient, 6),
    "expm1": _expm1,
    "log1p": _log1p,
    "normal_cdf": _normal_cdf,
    "remainder": _remainder,
    "floor_divide": _floor_divide,
}
# What our graph spells out, and ONNX has as one operator, which runs faster.
_IDIOMS: dict[Pattern, Callable[..., Value]] = {
    F.gelu: lambda out, x: out.op("Gelu", x),
    (lambda x: F.gelu(x, "tanh")): lambda out, x: out.op("Gelu", x, approximate="tanh"),
    (lambda x: F.leaky_relu(x, A)): lambda out, x, slope: out.op(
        "LeakyRelu", x, alpha=float(slope)
    ),
    (lambda x: x.clamp(A, B)): _clip,
    (lambda x: x.clamp(min=A)): lambda out, x, low: _clip(out, x, low, None),
    (lambda x: x.clamp(max=A)): lambda out, x, high: _clip(out, x, None, high),
}
