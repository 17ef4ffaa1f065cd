"""Arithmetic and functions of each value. Operands broadcast, and may be numbers or arrays."""

import numbers
from collections.abc import Callable

from sparkdl import _checks
from sparkdl.graph import DType
from sparkdl.language.tensor import (
    Operand,
    Tensor,
    apply,
    as_tensor,
    dtype_of,
    method,
    method_named,
    operator,
    promoted,
)
from sparkdl.primitives.elementwise import ARITY, Elementwise

_PRIMITIVES = {name: Elementwise(name) for name in ARITY}


def elementwise(name: str, *operands: Operand, least: DType = "bool") -> Tensor:
    """The primitive `name`, in the operands' common dtype or in `least` if that is wider."""
    return apply(_PRIMITIVES[name], *promoted(*operands, least=least))


def _unary(name: str, least: DType = "float") -> Callable[[Operand], Tensor]:
    def body(input: Operand) -> Tensor:
        return elementwise(name, input, least=least)

    body.__name__ = body.__qualname__ = name
    return method(body)


neg, abs = _unary("neg", "int64"), _unary("abs", "int64")
sqrt, exp, expm1, log, log1p = map(_unary, ("sqrt", "exp", "expm1", "log", "log1p"))
sin, cos, erf, tanh, sigmoid = map(_unary, ("sin", "cos", "erf", "tanh", "sigmoid"))
method_named("__neg__")(neg)
method_named("__abs__")(abs)
method_named("__pos__")(lambda input: input)


@method
def sign(input: Operand) -> Tensor:
    return as_tensor(input).clone() if dtype_of(input) == "bool" else elementwise("sign", input)


def _rounded(name: str, input: Operand) -> Tensor:
    return elementwise(name, input) if dtype_of(input) == "float" else as_tensor(input).clone()


@method
def floor(input: Operand) -> Tensor:
    return _rounded("floor", input)


@method
def ceil(input: Operand) -> Tensor:
    return -floor(neg(input))


@method
def round(input: Operand) -> Tensor:
    """Halves go to the even neighbour."""
    return _rounded("round", input)


@method
def trunc(input: Operand) -> Tensor:
    return _rounded("trunc", input)


@method
def relu(input: Operand) -> Tensor:
    return elementwise("relu", input) if dtype_of(input) == "float" else maximum(input, 0)


@method
@operator("add")
def add(input: Operand, other: Operand, *, alpha: float = 1) -> Tensor:
    a, b = promoted(input, other if alpha == 1 else mul(other, alpha))
    return apply(_PRIMITIVES["maximum" if a.dtype == "bool" else "add"], a, b)


@method
@operator("sub")
def sub(input: Operand, other: Operand, *, alpha: float = 1) -> Tensor:
    return elementwise("sub", input, other if alpha == 1 else mul(other, alpha), least="int64")


@method
@operator("mul")
def mul(input: Operand, other: Operand) -> Tensor:
    a, b = promoted(input, other)
    return apply(_PRIMITIVES["minimum" if a.dtype == "bool" else "mul"], a, b)


@method
@operator("truediv")
def div(input: Operand, other: Operand, *, rounding_mode: str | None = None) -> Tensor:
    if rounding_mode is None:
        return elementwise("div", input, other, least="float")
    if _checks.choice("rounding_mode", rounding_mode, ("floor", "trunc")) == "floor":
        return floor_divide(input, other)
    a, b = promoted(input, other)
    return trunc(a / b) if a.dtype == "float" else abs(a) // abs(b) * sign(a) * sign(b)


@method
@operator("floordiv")
def floor_divide(input: Operand, other: Operand) -> Tensor:
    return elementwise("floor_divide", input, other, least="int64")


@method
@operator("mod")
def remainder(input: Operand, other: Operand) -> Tensor:
    """With the sign of `other`, as in Python."""
    return elementwise("remainder", input, other, least="int64")


@method
def fmod(input: Operand, other: Operand) -> Tensor:
    """With the sign of `input`, as in C."""
    a, b = promoted(input, other, least="int64")
    return a % b.abs().where(a >= 0, -b.abs())


@method
def maximum(input: Operand, other: Operand) -> Tensor:
    """At a tie, each operand gets half of the gradient."""
    return elementwise("maximum", input, other)


@method
def minimum(input: Operand, other: Operand) -> Tensor:
    """At a tie, each operand gets half of the gradient."""
    return elementwise("minimum", input, other)


@method
def square(input: Operand) -> Tensor:
    (x,) = promoted(input, least="int64")
    return x * x


@method
def reciprocal(input: Operand) -> Tensor:
    return div(1.0, input)


@method
def rsqrt(input: Operand) -> Tensor:
    return 1.0 / sqrt(input)


# The powers that cost far less than the general one.
_POWERS: dict[object, Callable[[Tensor], Tensor]] = {
    1: lambda x: x.clone(),
    2: square,
    3: lambda x: x * x * x,
    0.5: sqrt,
    -0.5: rsqrt,
    -1: reciprocal,
    -2: lambda x: square(1.0 / x),
}


@method
@operator("pow")
def pow(input: Operand, exponent: Operand) -> Tensor:
    floats = "float" in (dtype_of(input), dtype_of(exponent))
    if floats and isinstance(exponent, numbers.Real) and exponent in _POWERS:
        return _POWERS[exponent](as_tensor(input, "float"))
    if not floats and isinstance(exponent, int) and exponent < 0:
        _checks.refuse("exponent", "no negative power of an integer", exponent)
    return elementwise("pow", input, exponent, least="int64")
