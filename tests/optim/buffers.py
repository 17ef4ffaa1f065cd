"""Flat buffers as a model lays them out, with an updater over them."""

import math
from dataclasses import dataclass, replace

import numpy as np

from sparkdl._memory import ALIGNMENT, aligned_zeros
from sparkdl.optim.update import Updater


@dataclass(frozen=True)
class Parameter:
    name: str
    shape: tuple
    l1: float = 0.0
    l2: float = 0.0
    scale: float = 1.0
    sparse: bool = False
    frozen: bool = False
    offset: int = 0
    aliases: tuple = ()

    @property
    def size(self):
        return math.prod(self.shape)


# More than one block of a kernel, a tail of a vector, and a single number.
DENSE = (Parameter("weight", (67, 71)), Parameter("bias", (19,)), Parameter("gain", (1,)))


class Buffers:
    def __init__(self, optimizer, parameters=DENSE, dtype="float64", **options):
        lanes, end = ALIGNMENT // np.dtype(dtype).itemsize, 0
        self.parameters = []
        for parameter in parameters:
            self.parameters.append(replace(parameter, offset=end))
            end += -(-parameter.size // lanes) * lanes
        self.flat, self.flat_gradient = aligned_zeros(end, dtype), aligned_zeros(end, dtype)
        self.weights = self.views(self.flat)
        for i, weight in enumerate(self.weights.values()):
            weight[:] = np.random.default_rng(i).normal(size=weight.shape)
        self.trainable = [each for each in self.parameters if not each.frozen]
        options = {"clip_norm": None, "clip_value": None, "threads": 1} | options
        self.updater = Updater(optimizer, self.trainable, self.flat, self.flat_gradient, **options)

    def views(self, flat):
        return {
            each.name: flat[each.offset : each.offset + each.size].reshape(each.shape)
            for each in self.parameters
        }

    def gradients(self, step):
        """A seeded summed gradient for each parameter: an array, or (indices, rows) if sparse."""
        rng, gradients = np.random.default_rng([7, step]), {}
        for each in self.trainable:
            gradient = (3 * rng.normal(size=each.shape)).astype(self.flat.dtype)
            if each.sparse:
                touched = np.flatnonzero(rng.random(len(gradient)) < (0.3 if step != 4 else 0))
                gradient = touched, gradient[touched]
            gradients[each.name] = gradient
        return gradients

    def apply(self, step, lr, gradients=None, denominator=4):
        gradients, rows = gradients or self.gradients(step), {}
        for name, gradient in gradients.items():
            if isinstance(gradient, tuple):
                rows[name] = gradient
            else:
                self.views(self.flat_gradient)[name][:] = gradient
        return self.updater.apply(step, lr, denominator, rows)
