import numpy as np

from tests.kernels.case import Call, between, case, coin, normal, pick, rounded, width


def softmax(x, log):
    shifted = x - x.max(-1, keepdims=True)
    logarithm = shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))
    return logarithm if log else np.exp(logarithm)


@case("softmax")
def forward(rng):
    x, log = normal(rng, between(rng, 1, 9), width(rng)), coin(rng)
    x = rounded(x * pick(rng, 1, 100) + pick(rng, 0, -1000, 1000))
    return Call({"x": x, "log": log}, {"y": softmax(x, log)})


@case("softmax")
@np.errstate(invalid="ignore")
def masked(rng):
    """A row that is -inf throughout gives NaN."""
    x, log = normal(rng, 3, width(rng)), coin(rng)
    x[rng.random(x.shape) < [[0], [0.5], [1]]] = -np.inf
    return Call({"x": x, "log": log}, {"y": softmax(x, log)})


@case("softmax_backward")
def backward(rng):
    (x, dy), log = normal(rng, 2, between(rng, 1, 9), width(rng)), coin(rng)
    p = softmax(x, log=False)
    dx = dy - p * dy.sum(1, keepdims=True) if log else p * (dy - (dy * p).sum(1, keepdims=True))
    gradients = {"dx": (lambda x: np.vdot(softmax(x, log), dy), x)}
    return Call({"y": softmax(x, log), "dy": dy, "log": log}, {"dx": dx}, gradients)
