"""Ranking metrics of pairs. Workers send the vectors that they computed, and the driver ranks every
item among them for every query, so the figures do not depend on the batches or the workers."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from sparkdl._losses.contrastive import COUNT, ITEM, QUERY, Contrastive
from sparkdl.engine.cpu import usable_cores
from sparkdl.engine.nearest import NOBODY, Nearest
from sparkdl.graph import Array
from sparkdl.metrics.ranking import Ranking
from sparkdl.training.objective import Objective

MOST_ROWS, MOST_VALUES = 2**17, 2**23  # that are ranked; the values are of one side's vectors

_NAMES = ("hashes", "queries", "items")


class PairSample:
    """The rows of a share of the queries. It is chosen by hash, so a query keeps all its rows."""

    def __init__(self, all_rows: int) -> None:
        self._all_rows = all_rows
        self._parts: list[list[Array]] = []

    def add(self, pairs: Array, outputs: Sequence[Array]) -> None:
        share = min(MOST_ROWS, MOST_VALUES // outputs[0].shape[1]) / self._all_rows
        kept = pairs[:, QUERY] / 2**64 + 0.5 <= share
        self._parts.append([each[kept] for each in (pairs[:, :COUNT], *outputs)])

    def arrays(self) -> dict[str, Array]:
        return dict(zip(_NAMES, map(np.concatenate, zip(*self._parts, strict=True)), strict=False))


def ranking_figures(
    objective: Objective,
    samples: Sequence[Mapping[str, Array]],
    known_pairs: Callable[[Array], Sequence[Array]],
) -> dict[str, float]:
    """`known_pairs` gives the training rows of some queries. Their items are not ranked for them,
    unless they are right answers here too."""
    metrics = [each.metric for each in objective.metrics if isinstance(each.metric, Ranking)]
    (loss,) = objective.losses
    assert isinstance(loss, Contrastive)
    samples = [each for each in samples if len(each.get("hashes", ()))]
    if not samples:
        return {metric.name: math.nan for metric in metrics}
    hashes, *vectors = (np.concatenate([each[name] for each in samples]) for name in _NAMES)
    queries, first_queries = np.unique(hashes[:, QUERY], return_index=True)
    items, first_items = np.unique(hashes[:, ITEM], return_index=True)

    def numbered(pairs: Array) -> Array:
        pairs = pairs[np.isin(pairs[:, ITEM], items)]
        rows = queries.searchsorted(pairs[:, QUERY])
        return np.unique(rows * len(items) + items.searchsorted(pairs[:, ITEM]))

    right = numbered(hashes)
    known = np.setdiff1d(numbered(np.vstack([hashes[:0], *known_pairs(queries)])), right, True)
    # A query's own length changes none of its ranks.
    candidates = _unit(vectors[ITEM][first_items]) if loss.normalize else vectors[ITEM][first_items]
    k = max(metric.k for metric in metrics)
    nearest = Nearest(vectors[QUERY][first_queries], k, usable_cores())
    nearest.add(candidates, np.divmod(known, len(items)))
    answers = np.arange(len(queries))[:, None] * len(items) + nearest.places
    hits = np.isin(answers, right) & (nearest.places != NOBODY)
    counts = np.bincount(right // len(items))
    return {x.name: float(x._of_hits(hits[:, : x.k], counts).mean()) for x in metrics}


def _unit(vectors: Array) -> Array:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12))
