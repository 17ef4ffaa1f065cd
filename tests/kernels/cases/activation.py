import math

import numpy as np

from tests.kernels.case import Call, case, normal, pick, rounded, width
from tests.kernels.cases.arithmetic import elementwise

SLOPE = 0.25
GELU = math.sqrt(2 / math.pi)


def sigmoid(x):
    return (1 + np.tanh(x / 2)) / 2


def normal_cdf(x):
    return np.vectorize(math.erfc)(-x / math.sqrt(2)) / 2


def gelu_gate(x):
    return (1 + np.tanh(GELU * (x + 0.044715 * x**3))) / 2


def gelu_tanh_slope(x):
    gate = gelu_gate(x)
    return gate + x * gate * (1 - gate) * 2 * GELU * (1 + 3 * 0.044715 * x**2)


ACTIVATIONS = {
    "relu": (lambda x: np.maximum(x, 0), lambda x: x > 0),
    "leaky_relu": (lambda x: np.maximum(x, SLOPE * x), lambda x: np.where(x > 0, 1, SLOPE)),
    "relu6": (lambda x: x.clip(0, 6), lambda x: (x > 0) & (x < 6)),
    "sigmoid": (sigmoid, lambda x: sigmoid(x) * sigmoid(-x)),
    "tanh": (np.tanh, lambda x: 1 - np.tanh(x) ** 2),
    "silu": (lambda x: x * sigmoid(x), lambda x: sigmoid(x) * (1 + x * sigmoid(-x))),
    "gelu": (
        lambda x: x * normal_cdf(x),
        lambda x: normal_cdf(x) + x * np.exp(-x * x / 2) / math.sqrt(2 * math.pi),
    ),
    "gelu_tanh": (lambda x: x * gelu_gate(x), gelu_tanh_slope),
}


def spread(rng, *shape):
    return rounded(normal(rng, *shape) * pick(rng, 1, 4, 200))


def gradient(rng, name):
    function, slope = ACTIVATIONS[name]
    x = spread(rng, width(rng))
    dy = normal(rng, x.size)
    a = function(x) if name in ("relu", "sigmoid", "tanh") else x
    gradients = {"out": (lambda x: np.vdot(function(x), dy), x)}
    return Call({"a": a, "b": dy, "parameter": SLOPE}, {"out": slope(x) * dy}, gradients)


for name, (function, _) in ACTIVATIONS.items():
    case(name, function=function, inputs=1, values=spread)(elementwise)
    case(f"{name}_gradient", name=name)(gradient)
