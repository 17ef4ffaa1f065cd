"""From a batch of a network's outputs to Arrow columns. Executors call these by name."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa

from sparkdl.data.arrays import nested
from sparkdl.graph import Array
from sparkdl.tabular.predictions import best_names

Head = Callable[[Sequence[Array]], list[pa.Array]]


def classified(names: Sequence[str] | None, outputs: Sequence[Array]) -> list[pa.Array]:
    """Scores, probabilities and the best class. One logit z stands for the scores (-z, z)."""
    scores = logits = outputs[0].astype(np.float64)
    if scores.shape[1:] in ((), (1,)):
        scores = scores.reshape(-1, 1) * [-1, 1]
        logits = scores / 2
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    best = best_names(scores, names) if names else pa.array(scores.argmax(axis=1).astype(float))
    return [nested(scores), nested(odds / odds.sum(axis=1, keepdims=True)), best]


def regressed(outputs: Sequence[Array]) -> list[pa.Array]:
    values = outputs[0].astype(np.float64)
    return [nested(values.ravel() if math.prod(values.shape[1:]) == 1 else values)]


def vectors(outputs: Sequence[Array]) -> list[pa.Array]:
    return [nested(outputs[0].astype(np.float64))]
