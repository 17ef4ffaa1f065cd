"""The area under the ROC curve, from histograms that merge by addition."""

import math
from dataclasses import dataclass

import numpy as np

from sparkdl._checks import integer
from sparkdl.metrics.classification import label_counts, samples
from sparkdl.metrics.metric import LARGEST_STATE, Array, Metric, State

DEFAULT_BINS = 8192

# Bins of equal width in asinh(log-odds) stay fine where probabilities crowd against 0 and 1.
_REACH = math.asinh(1000)


@dataclass(frozen=True)
class AUC(Metric):
    """The chance that a positive sample scores above a negative one, a tie counting half.

    Two samples in one bin count as tied, so the error is at most half the share of (positive,
    negative) pairs that have a bin in common. At log-odds `z` in [-1000, 1000] a bin is
    `15.2 * sqrt(1 + z ** 2) / bins` wide. Several classes or labels give the mean of each one's
    area against the rest, over those that have both positives and negatives.
    """

    bins: int = DEFAULT_BINS

    def __post_init__(self) -> None:
        object.__setattr__(self, "bins", integer("AUC: bins", self.bins, 2, LARGEST_STATE // 2))

    @property
    def name(self) -> str:
        return "auc" if self.bins == DEFAULT_BINS else f"auc_{self.bins}_bins"

    def _state_size(self, task: str, shape: tuple[int, ...]) -> int:
        return shape[0] * 2 * self.bins

    def _measure(self, task: str, output: Array, target: Array, weight: State) -> Array:
        scores, truth, weight = samples(task, output, target, weight)
        scores = scores.astype(np.float64)
        if task == "classes":
            scores, truth = _log_odds(scores), truth[:, None] == np.arange(scores.shape[1])
        if np.isnan(scores).any():
            return np.full(self._state_size(task, scores.shape[1:]), np.nan)
        position = (np.arcsinh(scores) / _REACH + 1) / 2 * self.bins
        cells = truth * self.bins + position.clip(0, self.bins - 1).astype(np.int64)
        return label_counts(cells, 2 * self.bins, weight)

    def _result(self, task: str, state: State) -> float:
        negatives, positives = state.reshape(-1, 2, self.bins).swapaxes(0, 1)
        wins = (positives * (negatives.cumsum(axis=1) - negatives / 2)).sum(axis=1)
        pairs = positives.sum(axis=1) * negatives.sum(axis=1)
        return float((wins / pairs)[pairs > 0].mean()) if (pairs > 0).any() else math.nan


def _log_odds(scores: Array) -> Array:
    """`log(p / (1 - p))` for `p = softmax(scores)`, also where `p` would round to 1."""
    shifted = scores - scores.max(axis=1, keepdims=True)
    best = scores.argmax(axis=1)[:, None] == np.arange(scores.shape[1])
    lesser = np.where(best, 0, np.exp(shifted))
    rest = lesser.sum(axis=1, keepdims=True)
    return np.asarray(shifted - np.log(np.where(best, rest, 1 + rest - lesser)))
