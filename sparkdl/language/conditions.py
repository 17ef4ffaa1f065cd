"""Comparisons, logic, and choosing between values."""

import math
import numbers
from typing import Any

import numpy as np

from sparkdl.graph import Size
from sparkdl.language.elementwise import elementwise
from sparkdl.language.integers import as_integers
from sparkdl.language.making import finfo
from sparkdl.language.tensor import (
    Operand,
    Tensor,
    apply,
    as_tensor,
    dtype_of,
    function,
    method,
    method_named,
    operator,
    promoted,
)
from sparkdl.primitives.elementwise import Elementwise

_COMPARABLE: Any = (Tensor, np.ndarray, np.generic, numbers.Number, Size)


@method
def eq(input: Operand, other: Operand) -> Tensor:
    return elementwise("eq", input, other)


@method
def ne(input: Operand, other: Operand) -> Tensor:
    return elementwise("ne", input, other)


@method_named("__eq__")
def _equal(input: Tensor, other: Any) -> Any:
    return eq(input, other) if isinstance(other, _COMPARABLE) else NotImplemented


@method_named("__ne__")
def _unequal(input: Tensor, other: Any) -> Any:
    return ne(input, other) if isinstance(other, _COMPARABLE) else NotImplemented


@method
@method_named("__lt__")
def lt(input: Operand, other: Operand) -> Tensor:
    return elementwise("lt", input, other)


@method
@method_named("__le__")
def le(input: Operand, other: Operand) -> Tensor:
    return elementwise("le", input, other)


@method
@method_named("__gt__")
def gt(input: Operand, other: Operand) -> Tensor:
    return lt(other, input)


@method
@method_named("__ge__")
def ge(input: Operand, other: Operand) -> Tensor:
    return le(other, input)


@method
def logical_and(input: Operand, other: Operand) -> Tensor:
    return elementwise("minimum", as_tensor(input, "bool"), as_tensor(other, "bool"))


@method
def logical_or(input: Operand, other: Operand) -> Tensor:
    return elementwise("maximum", as_tensor(input, "bool"), as_tensor(other, "bool"))


@method
def logical_xor(input: Operand, other: Operand) -> Tensor:
    return ne(as_tensor(input, "bool"), as_tensor(other, "bool"))


@method
def logical_not(input: Operand) -> Tensor:
    return eq(input, False)


def _bitwise(name: str, logical: Any) -> None:
    """A model's inputs are never bool, so a float that meets no integer stands for a mask."""

    @operator(name)
    def body(a: Operand, b: Operand) -> Any:
        if "int64" not in (dtype_of(a), dtype_of(b)):
            return logical(a, b)
        return elementwise(f"bitwise_{name}", as_integers(a, "bits"), as_integers(b, "bits"))


_bitwise("and", logical_and)
_bitwise("or", logical_or)
_bitwise("xor", logical_xor)


@method_named("__invert__")
def _invert(input: Tensor) -> Tensor:
    return -1 - input if input.dtype == "int64" else logical_not(input)


@method
def isnan(input: Operand) -> Tensor:
    return ne(input, input)


@method
def isinf(input: Operand) -> Tensor:
    return eq(as_tensor(input).abs(), math.inf)


@method
def isfinite(input: Operand) -> Tensor:
    return lt(as_tensor(input).abs(), math.inf)


@function
def where(condition: Operand, input: Operand, other: Operand) -> Tensor:
    return apply(Elementwise("where"), as_tensor(condition, "bool"), *promoted(input, other))


@method_named("where")
def _where(input: Tensor, condition: Operand, other: Operand) -> Tensor:
    return where(condition, input, other)


@method
def masked_fill(input: Tensor, mask: Operand, value: Operand) -> Tensor:
    return where(mask, as_tensor(value, dtype_of(input)), input)


@method
def clamp(input: Operand, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    """A value that is on a bound keeps its gradient."""
    if min is None and max is None:
        raise ValueError("clamp: expected min or max, got neither")
    x, *_ = promoted(input, *(bound for bound in (min, max) if bound is not None))
    y = x if min is None else x.maximum(min)
    y = (y if max is None else y.minimum(max)).detach()
    # The rest says which operand gets the gradient. A NaN gets none.
    if isinstance(min, Tensor):
        y = where(x < min if max is None else (x < min) & (min < max), min, y)
    if isinstance(max, Tensor):
        y = where(x > max if min is None else (y == max) & ((x > max) | (max < min)), max, y)
    return (
        where(x == y, x, y) if min is None or max is None else where((x >= min) & (x <= max), x, y)
    )


@method
def clip(input: Operand, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    return clamp(input, min, max)


@method
def clamp_min(input: Operand, min: Operand) -> Tensor:
    return clamp(input, min=min)


@method
def clamp_max(input: Operand, max: Operand) -> Tensor:
    return clamp(input, max=max)


@method
def nan_to_num(
    input: Operand, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Tensor:
    """By default an infinity becomes the largest finite number of its sign."""
    x, largest = as_tensor(input), float(finfo().max)
    if x.dtype != "float":
        return x.clone()
    y = where(x == math.inf, largest if posinf is None else posinf, x)
    y = where(x == -math.inf, -largest if neginf is None else neginf, y)
    return where(isnan(x), nan, y)
