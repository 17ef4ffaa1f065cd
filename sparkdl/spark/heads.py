"""From a batch of a network's outputs to Arrow columns. Executors call these by name."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa

from sparkdl.graph import Array

Head = Callable[[Sequence[Array]], list[pa.Array]]


def nested(batch: Array) -> pa.Array:
    """A list for each axis of a row."""
    result = pa.array(batch.ravel())
    for axis in range(batch.ndim - 1, 0, -1):
        offsets = np.arange(0, len(result) + 1, batch.shape[axis])
        result = pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), result)
    return result


def best_names(scores: Array, names: Sequence[str]) -> pa.Array:
    return pa.array(names, pa.string()).take(scores[:, : len(names)].argmax(axis=1))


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


def named_outputs(names: Sequence[str], named: int | None, ys: Sequence[Array]) -> list[pa.Array]:
    """Each output as it is, but for number `named`."""
    return [best_names(y, names) if i == named else nested(y) for i, y in enumerate(ys)]
