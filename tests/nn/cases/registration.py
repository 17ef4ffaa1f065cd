import numpy as np

from sparkdl import nn
from tests.nn.case import Case, network, parameter


@nn.register("tests.wave")
class Wave(nn.Function):
    """sin(frequency * x) @ weight"""

    def __init__(self, frequency):
        self.frequency = frequency

    def output_shape(self, x, weight):
        return (x[0], weight[1])

    def compute(self, x, weight):
        return np.sin(self.frequency * x) @ weight

    def gradients(self, grad_output, x, weight):
        slope = self.frequency * np.cos(self.frequency * x)
        return grad_output @ weight.T * slope, np.sin(self.frequency * x).T @ grad_output


def _wave(nn):
    return network(nn, lambda x, wave, w: wave(x.tanh(), w), wave=Wave(2), w=parameter(nn, 4, 3))


def _wave_in_pytorch(nn):
    return network(nn, lambda x, w: (2 * x.tanh()).sin() @ w, w=parameter(nn, 4, 3))


CASES = [Case(_wave, (4,), reference=_wave_in_pytorch)]
