"""Model, its flat parameters, and its saved format."""

from sparkdl.model.model import Model, from_state, load, state_of, state_to_fit, trained_in

__all__ = ["Model", "from_state", "load", "state_of", "state_to_fit", "trained_in"]
