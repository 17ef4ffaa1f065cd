"""Metrics that count decisions. They equal scikit-learn's, with `zero_division=0`."""

import math
from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from sparkdl._checks import choice, integer
from sparkdl.metrics.metric import Array, Metric, State


def samples(task: str, output: Array, target: Array, weight: State) -> tuple[Array, Array, State]:
    """Scores (n, C), truth and weights (n,), with a sample for each pixel that is not ignored.

    The truth is a class (n,), or for a binary task whether each label is set (n, C).
    """
    columns, pixels = output.shape[1], math.prod(output.shape[2:])

    def by_sample(array: Array) -> Array:
        return array.reshape(-1, columns, pixels).swapaxes(1, 2).reshape(-1, columns)

    scores, weight = by_sample(output), weight.repeat(pixels)
    if task == "binary":
        return scores, by_sample(target) >= 0.5, weight
    truth = target.ravel()
    counted = (truth >= 0) & (truth < columns)
    if counted.all():
        return scores, truth, weight
    return scores[counted], truth[counted], weight[counted]


def label_counts(cells: Array, size: int, weight: State) -> Array:
    """For each column of `cells` (n, C), the weight that falls in each of `size` cells."""
    columns = cells.shape[1]
    flat = (cells + size * np.arange(columns)).ravel()
    return np.bincount(flat, weight.repeat(columns), size * columns)


def _label_tables(scores: Array, truth: Array, weight: State) -> Array:
    """`[[tn, fp], [fn, tp]]` for each label of a binary task."""
    return label_counts(2 * truth + (scores > 0), 4, weight)


class _HitRate(Metric):
    """The weighted share of samples that are right."""

    @abstractmethod
    def _hits(self, task: str, scores: Array, truth: Array) -> Array: ...

    def _state_size(self, task: str, shape: tuple[int, ...]) -> int:
        return 2

    def _measure(self, task: str, output: Array, target: Array, weight: State) -> list[float]:
        scores, truth, weight = samples(task, output, target, weight)
        return [weight[self._hits(task, scores, truth)].sum(), weight.sum()]

    def _result(self, task: str, state: State) -> float:
        return float(state[0] / state[1])


@dataclass(frozen=True)
class Accuracy(_HitRate):
    """The share of samples whose best class is the true one, or whose labels are all right."""

    name = "accuracy"

    def _hits(self, task: str, scores: Array, truth: Array) -> Array:
        if task == "binary":
            return np.asarray(((scores > 0) == truth).all(axis=1))
        return np.asarray(scores.argmax(axis=1) == truth)


@dataclass(frozen=True)
class TopK(_HitRate):
    """The share of samples whose true class is among the `k` best. A tie goes to the later one."""

    k: int
    _tasks = ("classes",)

    def __post_init__(self) -> None:
        object.__setattr__(self, "k", integer("TopK: k", self.k))

    @property
    def name(self) -> str:
        return f"top_{self.k}_accuracy"

    def _check(self, task: str, output_shape: tuple[int, ...]) -> None:
        super()._check(task, output_shape)
        if output_shape[0] < self.k:
            raise self._refusal(f"at least {self.k} classes", str(output_shape[0]))

    def _hits(self, task: str, scores: Array, truth: Array) -> Array:
        classes = scores.shape[1]
        own = np.take_along_axis(scores, truth[:, None], axis=1)
        # Counting the classes that are beaten, not those ahead, makes a NaN a miss.
        beaten = np.where(np.arange(classes) <= truth[:, None], scores <= own, scores < own)
        return np.asarray(beaten.sum(axis=1) > classes - self.k)


@dataclass(frozen=True)
class ConfusionMatrix(Metric):
    """The weight of each (true, predicted) pair: (C, C), or (labels, 2, 2) for several labels."""

    name = "confusion_matrix"
    _scalar = False

    def _state_size(self, task: str, shape: tuple[int, ...]) -> int:
        return shape[0] * (4 if task == "binary" else shape[0])

    def _measure(self, task: str, output: Array, target: Array, weight: State) -> Array:
        scores, truth, weight = samples(task, output, target, weight)
        if task == "binary":
            return _label_tables(scores, truth, weight)
        classes = scores.shape[1]
        return np.bincount(truth * classes + scores.argmax(axis=1), weight, classes**2)

    def _result(self, task: str, state: State) -> Array:
        if task == "binary" and state.size > 4:
            return state.reshape(-1, 2, 2)
        return state.reshape(math.isqrt(state.size), -1)


@dataclass(frozen=True)
class Averaged(Metric):
    """A ratio for each class, and a way to make one figure of them."""

    average: str | None = None

    def __post_init__(self) -> None:
        if self.average is not None:
            choice(f"{type(self).__name__}: average", self.average, AVERAGES)

    @property
    def name(self) -> str:
        return type(self).__name__.lower() + (f"_{self.average}" if self.average else "")

    @abstractmethod
    def _denominator(self, predicted: Array, actual: Array) -> Array:
        """What each class's true positives are divided by."""

    def _check(self, task: str, output_shape: tuple[int, ...]) -> None:
        super()._check(task, output_shape)
        columns = output_shape[0] if output_shape else 1
        if self.average == "binary" and columns != (1 if task == "binary" else 2):
            raise self._refusal("one logit or two classes", f"an output of shape {output_shape}")

    def _state_size(self, task: str, shape: tuple[int, ...]) -> int:
        return shape[0] * (4 if task == "binary" else 3)

    def _measure(self, task: str, output: Array, target: Array, weight: State) -> Array:
        scores, truth, weight = samples(task, output, target, weight)
        if task == "binary":
            return _label_tables(scores, truth, weight)
        best = scores.argmax(axis=1)
        counted = [(truth, weight * (best == truth)), (best, weight), (truth, weight)]
        return np.array([np.bincount(*each, scores.shape[1]) for each in counted])

    def _result(self, task: str, state: State) -> float:
        one_logit = task == "binary" and state.size == 4
        if task == "classes":
            counts = state.reshape(3, -1)
        else:
            tables = state.reshape(-1, 2, 2)
            if one_logit:  # "no" is a class too, and comes first
                tables = np.concatenate([tables[:, ::-1, ::-1], tables])
            counts = np.array([tables[:, 1, 1], tables[:, :, 1].sum(1), tables[:, 1].sum(1)])

        average = self.average or ("binary" if one_logit else "macro")
        if average == "binary":
            counts = counts[:, 1:]
        elif average == "micro":
            counts = counts.sum(axis=1, keepdims=True)
        elif task == "classes" or one_logit:  # a class neither seen nor predicted is left out
            counts = counts[:, counts.any(axis=0)]
        right, predicted, actual = counts
        ratios = np.nan_to_num(right / self._denominator(predicted, actual))
        weighted = average == "weighted" and actual.any()
        return float(np.average(ratios, weights=actual if weighted else None))


AVERAGES = ("macro", "micro", "weighted", "binary")


class Precision(Averaged):
    """`tp / (tp + fp)`. `average=None` is "binary" for a single logit, and otherwise "macro"."""

    def _denominator(self, predicted: Array, actual: Array) -> Array:
        return predicted


class Recall(Averaged):
    """`tp / (tp + fn)`, averaged as `Precision` is."""

    def _denominator(self, predicted: Array, actual: Array) -> Array:
        return actual


class F1(Averaged):
    """`2 tp / (2 tp + fp + fn)`, averaged as `Precision` is."""

    def _denominator(self, predicted: Array, actual: Array) -> Array:
        return np.asarray((predicted + actual) / 2)
