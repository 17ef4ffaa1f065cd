"""Deep-learning training on the Spark cluster that you already have."""

from sparkdl import losses, metrics, nn, ops, optim
from sparkdl.data import Augment
from sparkdl.model import Model, load

__all__ = ["Augment", "Model", "load", "losses", "metrics", "nn", "ops", "optim"]
