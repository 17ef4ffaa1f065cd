"""Measuring the statistics of `nn.Standardize` on the training rows."""

from collections.abc import Callable, Sequence

import numpy as np

from sparkdl.exchange import Message
from sparkdl.model import centres
from sparkdl.model.state import State
from sparkdl.training.workers.moments import pooled


def unmeasured(state: State) -> list[centres.Layer]:
    arrays = state.arrays()
    free = {each.name for each in state.graph.parameters if not each.frozen}
    layers = centres.layers_of(state.graph)
    return [layer for layer in layers if layer.known in free and not arrays[layer.known]]


def standardize(state: State, measure: Callable[[str], Sequence[Message]]) -> None:
    """Fill in each layer that has not been measured. `measure` asks all workers about a value."""
    arrays = state.arrays()
    while layer := next(iter(unmeasured(state)), None):
        moments = None
        for reply in measure(layer.value):
            if reply.arrays:
                moments = pooled(moments, reply.arrays["moments"])
        assert moments is not None
        mean, deviation = moments[1:].astype(state.layout.dtype)
        for centre in state.description.centres:
            if centre.mean == layer.mean:  # rounded, so that the two add up exactly
                channels = list(centre.channels)
                mean[channels] = (mean[channels] + np.array(centre.values)) - centre.values
        arrays[layer.mean][...], arrays[layer.known][...] = mean, 1
        varies = deviation >= np.finfo(deviation.dtype).tiny
        arrays[layer.deviation][...] = np.where(varies, deviation, 1)
