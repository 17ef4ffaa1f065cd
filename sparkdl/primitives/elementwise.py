"""Constants, casts, noise, and functions of values that are in the same place.

The engine fuses those on floats and bools into programs. Integers are exact, and run in NumPy.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from sparkdl import _checks
from sparkdl.graph import Array, DType, Emitter, Primitive, Shape, Size, Type, View, broadcast
from sparkdl.graph.types import resolved

UNARY = (
    *("neg", "abs", "sign", "floor", "round", "trunc", "sqrt", "exp", "expm1", "log", "log1p"),
    *("sin", "cos", "erf", "tanh", "sigmoid", "normal_cdf", "relu", "relu6"),
)
COMPARISONS = ("eq", "ne", "lt", "le")
BITWISE = ("bitwise_and", "bitwise_or", "bitwise_xor")
BINARY = (
    *("add", "sub", "mul", "div", "pow", "remainder", "floor_divide", "maximum", "minimum"),
    *("relu_gradient", "relu6_gradient", *COMPARISONS),
)
ARITY = dict.fromkeys(UNARY, 1) | dict.fromkeys(BINARY + BITWISE, 2) | {"where": 3}

CEILINGS = {"relu": None, "relu6": 6}  # of the functions that heavy kernels take in registers

ON_INTEGERS: dict[str, Callable[..., Any]] = {
    "neg": np.negative,
    "abs": np.abs,
    "sign": np.sign,
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "pow": lambda a, b: np.power(a, np.abs(b)) * ((b >= 0) | (np.abs(a) == 1)),
    "remainder": np.remainder,
    "floor_divide": np.floor_divide,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "bitwise_and": np.bitwise_and,
    "bitwise_or": np.bitwise_or,
    "bitwise_xor": np.bitwise_xor,
    "where": np.where,
}
FUNCTIONS = {
    "float": {*UNARY, *BINARY, "where"},
    "int64": set(ON_INTEGERS),
    "bool": {"maximum", "minimum", "where", *COMPARISONS},
}


@dataclass(frozen=True)
class Constant(Primitive, name="constant"):
    shape: Shape
    values: tuple[int | float, ...]
    dtype: DType = "float"

    def __eq__(self, other: object) -> bool:
        """Equal nodes are made once, and -0.0 must not stand in for 0.0."""
        return (
            isinstance(other, Constant)
            and (self.shape, self.dtype, self.values) == (other.shape, other.dtype, other.values)
            and all(
                a or math.copysign(1, a) == math.copysign(1, b)
                for a, b in zip(self.values, other.values, strict=True)
            )
        )

    def infer(self) -> Type:
        if len(self.values) != math.prod(self.shape):
            raise ValueError(f"expected values that fill {self.shape}, got {len(self.values)}")
        if self.dtype == "int64" and not all(-(2**63) <= each < 2**63 for each in self.values):
            raise ValueError("expected constants that fit in int64")
        return Type(self.dtype, self.shape)

    def lower(self, emit: Emitter) -> View:
        with np.errstate(over="ignore"):
            values = np.array(self.values, np.int64 if self.dtype == "int64" else emit.dtype)
        return emit.given(values.reshape(self.shape))


@dataclass(frozen=True)
class Arange(Primitive, name="arange"):
    """The integers from 0 up to `size`."""

    size: int | Size

    def sized(self, sizes: Mapping[str, int]) -> Primitive:
        return Arange(*resolved((self.size,), sizes))

    def infer(self) -> Type:
        return Type("int64", (self.size,))

    def lower(self, emit: Emitter) -> View:
        return emit.given(np.arange(*emit.results[0].shape, dtype=np.int64))


@dataclass(frozen=True)
class Elementwise(Primitive, name="elementwise"):
    """Operands broadcast and have one dtype, but for the condition of "where", which is bool."""

    function: str
    any_dtype = True

    def infer(self, *operands: Type) -> Type:
        function, dtype = self.function, operands[-1].dtype
        given = [each.dtype for each in operands]
        wanted = ["bool", dtype, dtype] if function == "where" else [dtype] * ARITY[function]
        if given != wanted or function not in FUNCTIONS[dtype]:
            raise ValueError(f"{function} does not take operands of {' and '.join(given)}")
        shape = broadcast(*[each.shape for each in operands])
        return Type("bool" if function in COMPARISONS else dtype, shape)

    def flops(self, result: Type, *operands: Type) -> int:
        return int(result.size)

    def lower(self, emit: Emitter, *operands: View) -> View:
        out = emit.result()
        emit.call(self._on_integers, out=out, operands=list(operands), layer=emit.layer)
        return out

    def _on_integers(self, out: Array, operands: list[Array], layer: str) -> None:
        if self.function in ("remainder", "floor_divide") and not operands[1].all():
            raise ValueError(f"{layer}: expected an integer divisor other than 0")
        out[...] = ON_INTEGERS[self.function](*operands)


@dataclass(frozen=True)
class Cast(Primitive, name="cast"):
    """A float loses its fraction. Nothing is cast to bool, which is a comparison with zero."""

    dtype: DType
    any_dtype = True

    def infer(self, x: Type) -> Type:
        _checks.choice("dtype", self.dtype, ("float", "int64"))
        return Type(self.dtype, x.shape)

    def lower(self, emit: Emitter, x: View) -> View:
        return emit.copy(emit.result(), x)


@dataclass(frozen=True)
class Detach(Primitive, name="detach"):
    """The same values, through which no gradient passes."""

    any_dtype = only_moves = True

    def infer(self, x: Type) -> Type:
        return Type(x.dtype, x.shape)


@dataclass(frozen=True)
class Random(Primitive, name="random"):
    """Uniform in [0, 1), in its operand's shape. Each node draws its own numbers at each run."""

    any_dtype, shape_only = True, (0,)

    def infer(self, like: Type) -> Type:
        return Type("float", like.shape)


@dataclass(frozen=True)
class Noise(Primitive):
    """A hash of the run's key, `stream` and the position. So backward draws the same numbers
    again, and they are never stored."""

    shape: Shape
    stream: int

    def infer(self) -> Type:
        return Type("float", self.shape)


@dataclass(frozen=True)
class Dropout(Primitive, name="dropout"):
    """In training, zero with probability `p` and otherwise x / (1 - p). In inference, x."""

    p: float

    def __post_init__(self) -> None:
        _checks.number("p", self.p, 0, 1)

    def infer(self, x: Type) -> Type:
        return Type("float", x.shape)
