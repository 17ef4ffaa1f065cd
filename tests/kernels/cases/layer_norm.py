import numpy as np

from tests.kernels.case import Call, case, maybe, normal, pick, rounded, width

EPSILON = 1e-1


def stats(x):
    return np.stack([x.mean(1), (x.var(1) + EPSILON) ** -0.5], axis=1)


def layer_norm(x, weight=None, bias=None):
    mean, scale = stats(x).T[..., None]
    return (x - mean) * scale * (1 if weight is None else weight) + (0 if bias is None else bias)


@case("layer_norm")
def forward(rng):
    x = rounded(normal(rng, pick(rng, 1, 5, 40), width(rng)) + pick(rng, 0, 1000))
    weight, bias = (maybe(rng, normal(rng, x.shape[1])) for _ in range(2))
    arguments = {"x": x, "weight": weight, "bias": bias, "epsilon": EPSILON}
    return Call(arguments, {"y": layer_norm(x, weight, bias), "stats": stats(x)})


@case("layer_norm_backward")
def backward(rng):
    x, dy = normal(rng, 2, pick(rng, 1, 5, 70), width(rng))
    given = maybe(rng, normal(rng, x.shape[1]))
    weight = np.ones(x.shape[1]) if given is None else given
    unit, g = layer_norm(x), dy * weight
    explained = g.mean(1, keepdims=True) + unit * (g * unit).mean(1, keepdims=True)
    dx = (g - explained) * stats(x)[:, 1:]
    expected = {"dx": dx, "dweight": (dy * unit).sum(0), "dbias": dy.sum(0)}
    gradients = {
        "dx": (lambda x: np.vdot(layer_norm(x, weight), dy), x),
        "dweight": (lambda weight: np.vdot(layer_norm(x, weight), dy), weight),
        "dbias": (lambda bias: np.vdot(layer_norm(x, weight, bias), dy), 0 * weight),
    }
    left_out = pick(rng, None, *expected)
    expected.pop(left_out, None)
    gradients.pop(left_out, None)
    return Call({"x": x, "dy": dy, "weight": given, "stats": stats(x)}, expected, gradients)
