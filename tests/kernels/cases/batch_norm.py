import numpy as np

from tests.kernels.case import Call, case, coin, maybe, normal, pick, positive, rounded, width

EPSILON = 1e-3


class Problem:
    def __init__(self, rng, offset=0):
        rows, channels = pick(rng, 1, 5, 31, 64, 200, 1100), width(rng)
        self.x = rounded(normal(rng, rows, channels) + offset)
        self.weight, self.bias = (maybe(rng, normal(rng, channels)) for _ in range(2))
        self.fixed = maybe(rng, (rounded(normal(rng, channels) + offset), positive(rng, channels)))
        self.addend = maybe(rng, normal(rng, rows, channels))
        self.bounds = pick(rng, {}, {"relu": True}, {"relu": True, "ceiling": 0.75})

    def stats(self, x):
        mean, variance = self.fixed or (x.mean(0), x.var(0))
        return np.stack([mean, (variance + EPSILON) ** -0.5])

    def linear(self, x, weight, bias):
        mean, reciprocal = self.stats(x)
        y = (x - mean) * reciprocal * (1 if weight is None else weight)
        return y if bias is None else y + bias

    def shift(self):
        return np.zeros(self.x.shape[1]) if self.bias is None else self.bias

    def output(self):
        y = self.linear(self.x, self.weight, self.bias)
        y = y if self.addend is None else y + self.addend
        return y.clip(0, self.bounds.get("ceiling")) if self.bounds else y


@case("batch_norm")
def forward(rng):
    offset = pick(rng, 0, 1000)
    p = Problem(rng, offset)
    arguments = {"x": p.x, "weight": p.weight, "bias": p.bias, "epsilon": EPSILON}
    arguments |= p.bounds | {"addend": p.addend}
    expected = {"y": p.output(), "stats": p.stats(p.x)}
    if not offset:  # or it also holds what rounding took from the mean
        expected["shift"] = p.shift()
    if p.fixed:
        arguments["mean"], arguments["variance"] = p.fixed
    elif coin(rng):
        expected["moments"] = np.concatenate([[len(p.x)], p.x.sum(0), (p.x**2).sum(0)])
    return Call(arguments, expected, float64=("moments",))


@case("batch_norm_backward")
def backward(rng):
    p = Problem(rng)
    p.addend = None
    dy, stats, y = normal(rng, *p.x.shape), p.stats(p.x), p.output()
    g = dy * (y > 0) * (y < p.bounds.get("ceiling", np.inf)) if p.bounds else dy
    weight = np.ones(y.shape[1]) if p.weight is None else p.weight
    unit = p.linear(p.x, None, None)
    explained = 0 if p.fixed else g.mean(0) + unit * (g * unit).mean(0)
    expected = {
        "dx": (g - explained) * weight * stats[1],
        "dweight": (g * unit).sum(0),
        "dbias": g.sum(0),
    }
    gradients = {
        "dx": (lambda x: np.vdot(p.linear(x, weight, None), g), p.x),
        "dweight": (lambda weight: np.vdot(p.linear(p.x, weight, None), g), weight),
        "dbias": (lambda bias: np.vdot(p.linear(p.x, weight, bias), g), 0 * weight),
    }
    left_out = pick(rng, None, *expected)
    expected.pop(left_out, None)
    gradients.pop(left_out, None)
    arguments = {"x": p.x, "dy": dy, "stats": stats, "weight": p.weight, "fixed": bool(p.fixed)}
    if p.bounds:
        arguments["shift"] = p.shift()
    return Call(arguments | p.bounds, expected, gradients)
