"""Losses as functions, for a loss of your own to call. `fit` takes one number for each row, so such
a loss passes `reduction="none"`."""

from sparkdl import _checks
from sparkdl._losses.built_in import (
    BCEWithLogitsLoss,
    CrossEntropyLoss,
    HuberLoss,
    L1Loss,
    MSELoss,
    NLLLoss,
)
from sparkdl.graph import broadcast
from sparkdl.language import Operand, Tensor, apply, as_tensor
from sparkdl.language.conditions import where
from sparkdl.language.integers import as_integers
from sparkdl.language.making import ones_like
from sparkdl.nn.activations import logsigmoid
from sparkdl.primitives.indexing import OneHot

__all__ = [
    "BCEWithLogitsLoss",
    "CrossEntropyLoss",
    "HuberLoss",
    "L1Loss",
    "MSELoss",
    "NLLLoss",
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "cross_entropy",
    "huber_loss",
    "kl_div",
    "l1_loss",
    "mse_loss",
    "nll_loss",
    "smooth_l1_loss",
]

_REDUCTIONS = ("none", "mean", "sum")


def _reduced(losses: Tensor, reduction: str) -> Tensor:
    if _checks.choice("reduction", reduction, _REDUCTIONS) == "none":
        return losses
    return losses.mean() if reduction == "mean" else losses.sum()


def _like(input: Tensor, target: Operand) -> Tensor:
    """PyTorch only warns when (batch, 1) meets (batch,), and compares every pair of rows."""
    target = as_tensor(target, "float")
    if broadcast(input.shape, target.shape) not in (input.shape, target.shape):
        raise ValueError(
            f"expected a target of the input's shape {input.shape}, got {target.shape}"
        )
    return target


def mse_loss(input: Tensor, target: Operand, *, reduction: str = "mean") -> Tensor:
    return _reduced((input - _like(input, target)).square(), reduction)


def l1_loss(input: Tensor, target: Operand, *, reduction: str = "mean") -> Tensor:
    return _reduced((input - _like(input, target)).abs(), reduction)


def huber_loss(
    input: Tensor, target: Operand, reduction: str = "mean", delta: float = 1.0
) -> Tensor:
    """e ** 2 / 2 for an error e within `delta`, and delta * (|e| - delta / 2) beyond."""
    error = l1_loss(input, target, reduction="none")
    within = error.clamp(max=_checks.number("delta", delta, above=0))
    return _reduced(within * (error - within * 0.5), reduction)


def smooth_l1_loss(
    input: Tensor, target: Operand, *, reduction: str = "mean", beta: float = 1.0
) -> Tensor:
    """huber_loss(delta=beta) / beta"""
    if _checks.number("beta", beta, 0):
        return huber_loss(input, target, reduction, beta) / beta
    return l1_loss(input, target, reduction=reduction)


def binary_cross_entropy(
    input: Tensor, target: Operand, weight: Operand | None = None, *, reduction: str = "mean"
) -> Tensor:
    """For probabilities. As in PyTorch, a logarithm is at least -100, and a probability of 0 or 1
    still has a steep, finite gradient."""
    p, t = input.detach(), _like(input, target)
    losses = (t - 1) * (-p).log1p().clamp(min=-100) - t * p.log().clamp(min=-100)
    losses = losses + (input - p) * ((p - t.detach()) / ((1 - p) * p).clamp(min=1e-12))
    return _reduced(losses if weight is None else losses * weight, reduction)


def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Operand,
    weight: Operand | None = None,
    *,
    reduction: str = "mean",
    pos_weight: Operand | None = None,
) -> Tensor:
    t = _like(input, target)
    positive = t if pos_weight is None else t * pos_weight
    losses = (t - 1) * logsigmoid(-input) - positive * logsigmoid(input)
    return _reduced(losses if weight is None else losses * weight, reduction)


def kl_div(
    input: Tensor, target: Operand, *, reduction: str = "mean", log_target: bool = False
) -> Tensor:
    """target * (log(target) - input), for log probabilities. "batchmean" divides the sum by the
    number of rows."""
    t = _like(input, target)
    if _checks.flag("log_target", log_target):
        losses = t.exp() * (t - input)
    else:
        losses = t * (where(t == 0, 1.0, t).log() - input)
    if _checks.choice("reduction", reduction, (*_REDUCTIONS, "batchmean")) == "batchmean":
        return losses.sum() / as_tensor(input.shape[0])
    return _reduced(losses, reduction)


def nll_loss(
    input: Tensor,
    target: Operand,
    weight: Operand | None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
) -> Tensor:
    """For log probabilities of (batch, classes, ...), and labels of (batch, ...). The mean is over
    the sum of weight[label]."""
    return _of_labels(input, target, weight, ignore_index, reduction, 0.0)


def cross_entropy(
    input: Tensor,
    target: Operand,
    weight: Operand | None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """`nll_loss` of the log softmax. A target of the input's shape holds probabilities."""
    smoothing = _checks.number("label_smoothing", label_smoothing, 0, 1)
    x, t = input.log_softmax(1), as_tensor(target)
    if t.shape != x.shape:
        return _of_labels(x, t, weight, ignore_index, reduction, smoothing)
    t = t * (1 - smoothing) + smoothing / as_tensor(x.shape[1]) if smoothing else t
    return _reduced(-(_by_class(x, weight) * t).sum(1), reduction)


def _by_class(x: Tensor, weight: Operand | None) -> Tensor:
    if weight is None:
        return x
    if (weights := as_tensor(weight)).shape != x.shape[1:2]:
        _checks.refuse("weight", f"one for each of {x.shape[1]} classes", weights)
    return x * weights.reshape(-1, *[1] * (x.ndim - 2))


def _of_labels(
    x: Tensor,
    target: Operand,
    weight: Operand | None,
    ignored: int,
    reduction: str,
    smoothing: float,
) -> Tensor:
    labels, shape = as_integers(target, "labels"), (x.shape[0], *x.shape[2:])
    if x.ndim < 2 or labels.shape != shape:
        raise ValueError(f"expected labels of shape {shape} for {x.shape}, got {labels.shape}")
    counted = labels != _checks.integer("ignore_index", ignored, -_checks.LARGEST_INTEGER)
    chosen = apply(OneHot(x.shape[1]), where(counted, labels, 0)).movedim(-1, 1)

    def own(values: Tensor) -> Tensor:
        return where(counted, where(chosen, values, 0.0).sum(1), 0.0)

    weighted = _by_class(-x, weight)
    losses = own(weighted)
    if smoothing:
        losses = losses * (1 - smoothing) + where(counted, weighted.mean(1), 0.0) * smoothing
    if reduction == "mean":
        return losses.sum() / own(_by_class(ones_like(x), weight)).sum()
    return _reduced(losses, reduction)
