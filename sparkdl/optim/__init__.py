"""Optimizers, schedules of their learning rate, and regularizers."""

from sparkdl.optim.regularizer import L1L2

__all__ = ["L1L2"]
