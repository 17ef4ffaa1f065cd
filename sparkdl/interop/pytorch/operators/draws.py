"""Random numbers. They have PyTorch's distributions, and follow from the seed of `fit`."""

from typing import Any

from sparkdl import ops
from sparkdl.interop.pytorch.operators.table import aten, namesakes
from sparkdl.language import Tensor, apply
from sparkdl.language.making import rand_like
from sparkdl.nn import functional
from sparkdl.primitives.elementwise import Dropout


def dropped(x: Tensor, p: float, training: bool) -> Tensor:
    """Where a module drops. Our primitive drops only in training, so it cannot serve inference."""
    return apply(Dropout(p), x) if training and p else functional.dropout(x, p)


@aten("native_dropout")
def _dropout(x: Tensor, p: float, drops: bool | None, *, training: bool) -> Any:
    return x if drops is False else dropped(x, p, training), None


@aten("uniform")
def _uniform(x: Tensor, low: float = 0, high: float = 1) -> Any:
    return rand_like(x) * (high - low) + low


@aten("normal_functional")
def _normal(x: Tensor, mean: Any = 0, deviation: Any = 1) -> Any:
    """As in PyTorch, no gradient reaches the mean or the deviation."""
    return (ops.randn_like(x) * deviation + mean).detach()


@aten("normal.Tensor_float", "normal.float_Tensor", "normal.Tensor_Tensor")
def _around(mean: Any, deviation: Any = 1) -> Any:
    return _normal(mean + deviation, mean, deviation)


@aten("randint.low")
def _integers(low: int, high: int, size: Any) -> Any:
    if high - low > 2**24:
        raise ValueError("expected a range of at most 2**24")
    return (ops.rand(size) * (high - low)).long() + low


@aten("rrelu_with_noise_functional")
def _rrelu(x: Tensor, _: object, low: float = 1 / 8, high: float = 1 / 3, draws: Any = 0) -> Any:
    return ops.where(x > 0, x, x * (_uniform(x, low, high) if draws else (low + high) / 2)), None


@aten("exponential")
def _exponential(x: Tensor, rate: float = 1) -> Any:
    """It is never 0, since Gumbel noise takes its logarithm."""
    return -(-rand_like(x).clamp(min=2**-25)).log1p() / rate


namesakes(ops, "rand randn rand_like randn_like bernoulli")
aten("bernoulli.p", "bernoulli.Tensor")(lambda x, p: rand_like(x) < p)
aten("randint")(lambda high, size: _integers(0, high, size))
