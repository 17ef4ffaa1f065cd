"""Model, its flat parameters, and its saved format."""

from sparkdl.model.fitting import state_to_fit, trained_in
from sparkdl.model.model import Model, from_state, load, state_of

__all__ = ["Model", "from_state", "load", "state_of", "state_to_fit", "trained_in"]
