"""Lending a model to a fit."""

from collections.abc import Iterator
from contextlib import contextmanager

from sparkdl._memory import aligned_zeros
from sparkdl.graph import Array
from sparkdl.model import centres
from sparkdl.model.model import Model, state_of
from sparkdl.model.state import State
from sparkdl.primitives.int8 import SCORES_ONLY


def state_to_fit(model: Model) -> State:
    """As `state_of`, but it refuses a model that another fit is training."""
    state = state_of(model)
    model._require_idle("fit")
    if state.graph.quantized:
        raise ValueError(f"model: {SCORES_ONLY}")
    return state


@contextmanager
def trained_in(model: Model, weights: Array) -> Iterator[None]:
    """Within the block the model uses a fit's buffer, which holds the same weights, and refuses
    changes from elsewhere."""
    with model._lock:
        model._in_fit, model._state.weights = True, weights
        model.release()
    try:
        yield
    finally:
        with model._lock:
            state, model._in_fit = model._state, False
            own = aligned_zeros(state.layout.size, model.dtype)
            own[...] = state.weights
            state.weights = own
            # So that it equals, to the bit, one that loads its state_dict.
            model._take_means(centres.whole_means(state))
            model.release()
