"""Metrics of each query's first `k` answers. Recall and NDCG are as Spark's `RankingEvaluator`."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from sparkdl._checks import integer
from sparkdl.metrics.classification import samples
from sparkdl.metrics.metric import Array, Metric, State

LARGEST_K = 1000


@dataclass(frozen=True)
class Ranking(Metric):
    """With class scores, a sample is a query whose one right answer is its class."""

    k: int = 10
    _word: ClassVar[str]
    _tasks = ("pairs", "classes")

    def __post_init__(self) -> None:
        k = integer(f"{type(self).__name__}: k", self.k, maximum=LARGEST_K)
        object.__setattr__(self, "k", k)

    @property
    def name(self) -> str:
        return f"{self._word}_at_{self.k}"

    @abstractmethod
    def _of_hits(self, hits: Array, right: Array) -> Array:
        """For each query, from which of its first answers are right, and how many exist."""

    def _state_size(self, task: str, shape: tuple[int, ...]) -> int:
        return 2

    def _measure(self, task: str, output: Array, target: Array, weight: State) -> list[float]:
        scores, truth, weight = samples(task, output, target, weight)
        own = np.take_along_axis(scores, truth[:, None], axis=1)
        # The earlier class wins a tie, and a NaN is a miss.
        behind = np.where(np.arange(scores.shape[1]) < truth[:, None], scores < own, scores <= own)
        hits = np.arange(self.k) == (scores.shape[1] - behind.sum(axis=1))[:, None]
        figures = self._of_hits(hits & ~np.isnan(own), np.ones(len(hits), np.int64))
        return [float(figures @ weight), weight.sum()]

    def _result(self, task: str, state: State) -> float:
        return float(state[0] / state[1])


class RecallAtK(Ranking):
    """The share of a query's right answers that are among its first `k`."""

    _word = "recall"

    def _of_hits(self, hits: Array, right: Array) -> Array:
        return np.asarray(hits.sum(axis=1) / right)


class NDCG(Ranking):
    """The sum of 1 / log2(1 + rank) over the right answers, over the most that it could be."""

    _word = "ndcg"

    def _of_hits(self, hits: Array, right: Array) -> Array:
        gains = 1 / np.log2(2 + np.arange(self.k))
        return np.asarray(hits @ gains / gains.cumsum()[np.minimum(right, self.k) - 1])


class MRR(Ranking):
    """1 / rank of the first right answer, or 0 if none is among the first `k`."""

    _word = "mrr"

    def _of_hits(self, hits: Array, right: Array) -> Array:
        return np.asarray(hits.any(axis=1) / (1 + hits.argmax(axis=1)))


RANKINGS = {kind._word: kind for kind in (RecallAtK, NDCG, MRR)}
