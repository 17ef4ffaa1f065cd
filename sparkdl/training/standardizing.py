"""Measuring the statistics of `nn.Standardize` on the training rows."""

from collections.abc import Callable, Sequence

import numpy as np

from sparkdl.exchange import Message
from sparkdl.graph import Array
from sparkdl.model.state import State
from sparkdl.primitives.batch_norm import Standardize


def moments_of(batch: Array) -> Array:
    """Each channel's count, mean and summed squared deviations, as three rows."""
    values = np.moveaxis(batch, 1, 0).reshape(batch.shape[1], -1).astype(np.float64)
    # About the first value, so that a constant channel gets a deviation of exactly zero.
    mean = values[:, 0] + (values - values[:, :1]).mean(axis=1)
    squares = np.square(values - mean[:, None]).sum(axis=1)
    return np.stack([np.full_like(mean, values.shape[1]), mean, squares])


def pooled(a: Array | None, b: Array) -> Array:
    if a is None:
        return b
    count, gap = a[0] + b[0], b[1] - a[1]
    return np.stack([count, a[1] + gap * b[0] / count, a[2] + b[2] + gap**2 * a[0] * b[0] / count])


def standardize(state: State, measure: Callable[[str], Sequence[Message]]) -> None:
    """Fill in each layer that has not been measured. `measure` asks all workers about a value."""
    arrays = state.arrays()
    unknown = {each.name for each in state.graph.parameters if not each.frozen}
    for node in state.graph.nodes:
        if not isinstance(node.primitive, Standardize):
            continue
        value, mean, deviation, known = map(str, node.inputs)
        if known in unknown and not arrays[known]:
            moments = None
            for reply in measure(value):
                if reply.arrays:
                    moments = pooled(moments, reply.arrays["moments"])
            assert moments is not None
            spread = np.sqrt(moments[2] / moments[0]).astype(state.layout.dtype)
            arrays[mean][...], arrays[known][...] = moments[1], 1
            arrays[deviation][...] = np.where(spread > 0, spread, 1)
