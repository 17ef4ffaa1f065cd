"""The rules of arithmetic, conditions, activations, casts and noise."""

import math
from functools import reduce
from typing import Any

import numpy as np
from onnx import TensorProto

from sparkdl import ops
from sparkdl.interop.reading.rules import reads, require, table
from sparkdl.interop.reading.values import Known, number
from sparkdl.language import Tensor, apply
from sparkdl.nn import functional as F
from sparkdl.primitives.elementwise import Dropout

_DTYPES = {"FLOAT": "float", "DOUBLE": "float", "INT32": "int64", "INT64": "int64", "BOOL": "bool"}


@reads("Cast")
def _cast(x: Tensor, *, to: int, saturate: int = 1, round_mode: str = "up") -> Tensor:
    """The last two attributes concern floats of 8 bits."""
    require("to", name := TensorProto.DataType.Name(to), *_DTYPES)
    return x.to(_DTYPES[name])


@reads("Clip")
def _clip(x: Tensor, low: Tensor | None = None, high: Tensor | None = None) -> Tensor:
    if x.dtype == "float" and _plain(low, None) == 0:
        if _plain(high, None) == 6:
            return F.relu6(x)
        x, low = x.relu(), None
    return x if low is None and high is None else x.clamp(low, high)


def _plain(x: Tensor | None, otherwise: Any) -> Any:
    """A single fixed number as Python's, for which the language has faster ways."""
    return number(x, "a number") if isinstance(x, Known) and not x.shape else otherwise


def _fmod(a: Tensor, b: Tensor) -> Tensor:
    return a.abs() % b.abs() * a.sign()


def _hard_sigmoid(x: Tensor, *, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    return F.relu6(x * (6 * alpha) + 6 * beta) / 6


def _uniform(x: Tensor, *, low: float = 0, high: float = 1, dtype: int = 1, seed: float = 0) -> Any:
    return ops.rand_like(x) * (high - low) + low


def _normal(
    x: Tensor, *, mean: float = 0, scale: float = 1, dtype: int = 1, seed: float = 0
) -> Any:
    return ops.randn_like(x) * scale + mean


table(
    True,
    Add=ops.add,
    Sub=ops.sub,
    Mul=ops.mul,
    Div=lambda a, b: a.div(b, rounding_mode=None if a.dtype == "float" else "trunc"),
    Mod=lambda a, b, *, fmod=0: _fmod(a, b) if fmod else a % b,
    Pow=lambda a, b: a.pow(_plain(b, b)).type_as(a),
    Sum=lambda *parts: reduce(ops.add, parts),
    Mean=lambda *parts: reduce(ops.add, parts) / len(parts),
    Max=lambda *parts: reduce(ops.maximum, parts),
    Min=lambda *parts: reduce(ops.minimum, parts),
    Equal=ops.eq,
    Less=ops.lt,
    LessOrEqual=ops.le,
    Greater=ops.gt,
    GreaterOrEqual=ops.ge,
    And=ops.logical_and,
    Or=ops.logical_or,
    Xor=ops.logical_xor,
    BitwiseAnd=lambda a, b: a & b,
    BitwiseOr=lambda a, b: a | b,
    BitwiseXor=lambda a, b: a ^ b,
    Where=ops.where,
)
table(
    Neg=ops.neg,
    Abs=ops.abs,
    Sign=ops.sign,
    Floor=ops.floor,
    Ceil=ops.ceil,
    Round=ops.round,
    Reciprocal=ops.reciprocal,
    Sqrt=ops.sqrt,
    Exp=ops.exp,
    Log=ops.log,
    Erf=ops.erf,
    Sin=ops.sin,
    Cos=ops.cos,
    Tan=ops.tan,
    Asin=ops.asin,
    Acos=ops.acos,
    Atan=ops.atan,
    Sinh=ops.sinh,
    Cosh=ops.cosh,
    Atanh=ops.atanh,
    Not=ops.logical_not,
    BitwiseNot=lambda x: ~x,
    IsNaN=ops.isnan,
    IsInf=lambda x, *, detect_negative=1, detect_positive=1: (
        (x == -math.inf) & bool(detect_negative) | (x == math.inf) & bool(detect_positive)
    ),
    CastLike=lambda x, like: x.type_as(like),
    Scaler=lambda x, *, offset=0.0, scale=1.0: (
        (x - Known.of("offset", np.array(offset))) * Known.of("scale", np.array(scale))
    ),
    Relu=ops.relu,
    Sigmoid=ops.sigmoid,
    Tanh=ops.tanh,
    LeakyRelu=lambda x, *, alpha=0.01: F.leaky_relu(x, alpha),
    PRelu=lambda x, slope: x.where(x > 0, x * slope),
    ThresholdedRelu=lambda x, *, alpha=1.0: x.where(x > alpha, 0.0),
    Elu=lambda x, *, alpha=1.0: F.elu(x, alpha),
    Celu=lambda x, *, alpha=1.0: alpha * F.elu(x / alpha),
    Selu=lambda x, *, alpha=1.6732632423543772, gamma=1.0507009873554805: gamma * F.elu(x, alpha),
    Gelu=lambda x, *, approximate="none": F.gelu(x, approximate),
    Swish=lambda x, *, alpha=1.0: x * (x * alpha).sigmoid(),
    HardSigmoid=_hard_sigmoid,
    HardSwish=F.hardswish,
    Softplus=F.softplus,
    Softsign=lambda x: x / (1 + x.abs()),
    Mish=F.mish,
    Shrink=lambda x, *, bias=0.0, lambd=0.5: (
        (x - bias * x.sign()).where(x.abs() > lambd, 0.0).type_as(x)
    ),
    # Our own mode and seed take the place of the file's. Dropout drops in training only.
    Dropout=lambda x, ratio=None, training_mode=None, *, seed=0: apply(
        Dropout(float(number(ratio, "a ratio", 0.5))), x
    ),
    RandomUniformLike=_uniform,
    RandomNormalLike=_normal,
)
