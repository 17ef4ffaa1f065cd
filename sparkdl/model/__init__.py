"""Model, its flat parameters, and its saved format."""

from sparkdl.model.model import Model, from_state, load

__all__ = ["Model", "from_state", "load"]
