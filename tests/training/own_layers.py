"""Registered operations, in a module that Spark's workers can import."""

import numpy as np
from pyspark import TaskContext

from sparkdl import losses, nn


@nn.register("training tests: power")
class Power(nn.Function):
    def __init__(self, exponent):
        self.exponent = exponent

    def compute(self, x):
        return x**self.exponent

    def gradients(self, grad_output, x):
        return grad_output * self.exponent * x ** (self.exponent - 1)


@nn.register("training tests: log cosh")
class LogCosh(losses.Loss):
    def compute(self, output, target):
        return np.log(np.cosh(output - target)).sum(axis=1)

    def gradient(self, output, target):
        return np.tanh(output - target)


@nn.register("training tests: broken")
class BrokenOnExecutors(nn.Function):
    def compute(self, x):
        if TaskContext.get():
            raise KeyError("the fault that the test planted")
        return x
