"""PyTorch's common losses, written in the tensor language."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sparkdl import _checks
from sparkdl._losses.loss import Loss
from sparkdl.graph import Array, Shape
from sparkdl.language import Tensor
from sparkdl.language.conditions import where
from sparkdl.language.making import arange


def _summed(losses: Tensor) -> Tensor:
    return losses.sum(range(1, losses.ndim)) if losses.ndim > 1 else losses


def _weights(name: str, values: Any) -> tuple[float, ...]:
    listed = np.ravel(np.array(values, object))
    return tuple(_checks.number(name, value, minimum=0) for value in listed)


@dataclass(frozen=True)
class _ClassLoss(Loss):
    task = "classes"

    weight: Sequence[float] | None = None
    ignore_index: int = field(default=-100, kw_only=True)

    def __post_init__(self) -> None:
        ignored = _checks.integer("ignore_index", self.ignore_index, -_checks.LARGEST_INTEGER)
        object.__setattr__(self, "ignore_index", ignored)
        if self.weight is not None:
            object.__setattr__(self, "weight", _weights("weight", self.weight))

    def _target(self, output: Shape) -> tuple[Shape, bool]:
        target = super()._target(output)
        if self.weight is not None and len(self.weight) != output[0]:
            _checks.refuse("weight", f"one for each of {output[0]} classes", self.weight)
        return target

    def _denominator(self, rows: int, weight: Array | None, labels: Sequence[Array]) -> float:
        if weight is None and self.weight is None:
            return float(np.count_nonzero(labels[0] != self.ignore_index))
        classes = labels[0].reshape(rows, -1)
        counted = (classes != self.ignore_index).astype(float)
        if self.weight is not None:
            counted *= np.take(self.weight, classes, mode="clip")
        return float(counted.sum() if weight is None else counted.sum(axis=1) @ weight)

    def _rows(self, output: Tensor, target: Tensor) -> Tensor:
        return self._of_log_probabilities(output, target, 0.0)

    def _of_log_probabilities(self, x: Tensor, target: Tensor, smoothing: float) -> Tensor:
        """Labels are compared as floats, so that all of this is one pass over `x`."""
        label, across = target.float().unsqueeze(1), (-1, *[1] * (x.ndim - 2))
        classes = arange(x.shape[1], dtype="float").reshape(across)
        weighted = -x if self.weight is None else x * -np.reshape(self.weight, across)
        counted = label != self.ignore_index
        own = where(classes == where(counted, label, -1.0), weighted, 0.0)
        if smoothing:
            own = own * (1 - smoothing) + where(counted, weighted, 0.0) * (smoothing / x.shape[1])
        return _summed(own)


@dataclass(frozen=True)
class NLLLoss(_ClassLoss):
    """-weight[label] * x[label], for log probabilities, over the sum of weight[label]."""


@dataclass(frozen=True)
class CrossEntropyLoss(_ClassLoss):
    """`NLLLoss` of the log softmax of logits along axis 1. Further axes, such as an image's, have
    a label each. `label_smoothing` spreads that share of each label over all the classes."""

    label_smoothing: float = field(default=0.0, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        smoothing = _checks.number("label_smoothing", self.label_smoothing, 0, 1)
        object.__setattr__(self, "label_smoothing", smoothing)

    def _rows(self, output: Tensor, target: Tensor) -> Tensor:
        return self._of_log_probabilities(output.log_softmax(1), target, self.label_smoothing)


class _ElementLoss(Loss):
    """A row's loss is the mean over its elements."""

    @abstractmethod
    def _elements(self, x: Tensor, target: Tensor) -> Tensor: ...

    def _rows(self, output: Tensor, target: Tensor) -> Tensor:
        losses = self._elements(output, target)
        return losses.mean(range(1, losses.ndim)) if losses.ndim > 1 else losses


@dataclass(frozen=True)
class MSELoss(_ElementLoss):
    """(x - target) ** 2"""

    def _elements(self, x: Tensor, target: Tensor) -> Tensor:
        return (x - target).square()


@dataclass(frozen=True)
class L1Loss(_ElementLoss):
    """|x - target|"""

    def _elements(self, x: Tensor, target: Tensor) -> Tensor:
        return (x - target).abs()


@dataclass(frozen=True, kw_only=True)
class HuberLoss(_ElementLoss):
    """e ** 2 / 2 for an error e within `delta`, and delta * (|e| - delta / 2) beyond."""

    delta: float = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "delta", _checks.number("delta", self.delta, above=0))

    def _elements(self, x: Tensor, target: Tensor) -> Tensor:
        error = (x - target).abs()
        within = error.clamp(max=self.delta)
        return within * (error - within * 0.5)


@dataclass(frozen=True, kw_only=True)
class BCEWithLogitsLoss(_ElementLoss):
    """-pos_weight * t * log(sigmoid(x)) - (1 - t) * log(1 - sigmoid(x)), for targets in [0, 1].

    `pos_weight` is one number, or one for each class along axis 1.
    """

    task = "binary"

    pos_weight: float | Sequence[float] = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "pos_weight", _weights("pos_weight", self.pos_weight))

    def _target(self, output: Shape) -> tuple[Shape, bool]:
        classes = output[0] if output else 1
        if np.size(self.pos_weight) not in (1, classes):
            _checks.refuse("pos_weight", f"one number or {classes}", self.pos_weight)
        return output, False

    def _elements(self, x: Tensor, target: Tensor) -> Tensor:
        weights = np.reshape(self.pos_weight, (-1, *[1] * (x.ndim - 2)))
        positive = target * (weights.item() if weights.size == 1 else weights)
        below = x < 0.0
        soft = where(below, x, -x).exp().log1p()  # cannot overflow
        return positive * (soft - where(below, x, 0.0)) + (1 - target) * (
            soft + where(below, 0.0, x)
        )


BUILT_IN: dict[str, type[Any]] = {
    "cross_entropy": CrossEntropyLoss,
    "nll": NLLLoss,
    "mse": MSELoss,
    "l1": L1Loss,
    "huber": HuberLoss,
    "bce_with_logits": BCEWithLogitsLoss,
}
