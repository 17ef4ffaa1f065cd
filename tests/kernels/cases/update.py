import numpy as np
from numpy.linalg import norm

from tests.kernels.case import Call, case, coin, normal, pick, positive, width

LR = 0.1


def size(rng):
    return pick(rng, width(rng), width(rng), 9001)


@case("regularize")
def regularize(rng):
    weight, gradient = normal(rng, 2, size(rng))
    weight[::3] = 0
    gradient *= pick(rng, 1, 1, 2.0**80)  # whose squares overflow float32
    l1, l2, scale = pick(rng, 0, 0.1), pick(rng, 0, 0.2), pick(rng, 1, 0.5)
    result = scale * (gradient / 8 + l1 * np.sign(weight) + l2 * weight)
    arguments = {"weight": weight, "gradient": gradient, "factor": np.array([1 / 8])}
    return Call(
        arguments | {"l1": l1, "l2": l2, "scale": scale},
        {"gradient": result, "squares": np.array([result @ result])},
        float64=("factor", "squares"),
    )


# A rule takes the weights, the clipped gradient, two states and the step's number. It gives its
# settings, the new weights and the states that it keeps.
def sgd(rng, w, g, m, v, t):
    momentum, dampening, decay = pick(rng, 0, 0.9), pick(rng, 0, 0.3), pick(rng, 0, 0.1)
    settings = momentum, dampening, decay, coin(rng)
    g = g + decay * w
    if not momentum:
        return settings, w - LR * g
    m = g if t == 1 else momentum * m + (1 - dampening) * g
    return settings, w - LR * (g + momentum * m if settings[3] else m), m


def moments(g, m, v, t):
    m, v = 0.9 * m + 0.1 * g, 0.99 * v + 0.01 * g * g
    return m / (1 - 0.9**t) / (np.sqrt(v / (1 - 0.99**t)) + 0.01), m, v


def adam(rng, w, g, m, v, t):
    coupled, apart = pick(rng, (0, 0), (0.1, 0), (0, 0.1))
    direction, m, v = moments(g + coupled * w, m, v, t)
    return (0.9, 0.99, 0.01, coupled, apart), w * (1 - LR * apart) - LR * direction, m, v


def rmsprop(rng, w, g, m, v, t):
    decay, momentum = pick(rng, 0, 0.1), pick(rng, 0, 0.9)
    g = g + decay * w
    v = 0.9 * v + 0.1 * g * g
    m = momentum * m + g / (np.sqrt(v) + 0.01)
    return (0.9, 0.01, decay, momentum), w - LR * m, m, v


def adagrad(rng, w, g, m, v, t):
    slowing, decay, start = pick(rng, 0, 0.1), pick(rng, 0, 0.1), pick(rng, 0, 0.5)
    g = g + decay * w
    m = (start if t == 1 else m) + g * g
    step = LR / (1 + (t - 1) * slowing) * g / (np.sqrt(m) + 0.01)
    return (slowing, decay, start, 0.01), w - step, m


def lars(rng, w, g, m, v, t):
    decay = pick(rng, 0, 0.1)
    trust = 0.5 * norm(w) / (norm(g) + decay * norm(w) + 0.01) if w.any() else 1
    m = 0.9 * m + LR * trust * (g + decay * w)
    return (0.9, decay, 0.5, 0.01), w - m, m


def lamb(rng, w, g, m, v, t):
    decay = pick(rng, 0, 0.1)
    direction, m, v = moments(g, m, v, t)
    direction += decay * w
    trust = norm(w) / norm(direction) if w.any() else 1
    return (0.9, 0.99, 0.01, decay), w - LR * trust * direction, m, v


def update(rng, rule):
    n, t = size(rng), pick(rng, 1, 2, 50)
    weight, gradient = pick(rng, 1, 1, 0) * normal(rng, n), normal(rng, n)
    if rule not in (lars, lamb):
        gradient[-1] = pick(rng, 1, 1, np.nan)
    before = dict(zip(("first", "second"), positive(rng, 2, n) * (t > 1), strict=True))
    factor, limit = pick(rng, 1, 0.5), pick(rng, np.inf, 0.75)
    clipped = (gradient * factor).clip(-limit, limit)
    settings, new, *states = rule(rng, weight, clipped, *before.values(), t)
    after = dict(zip(before, states, strict=False))
    arguments = {"weight": weight, "gradient": gradient, "settings": settings}
    arguments |= {"step": np.array([t, LR, factor, limit]), "finite": np.array([1])}
    expected = after | {"gradient": new, "finite": np.array([int(np.isfinite(new).all())])}
    return Call(arguments | {name: before[name] for name in after}, expected, float64=("step",))


for each in (sgd, adam, rmsprop, adagrad, lars, lamb):
    case(each.__name__, rule=each)(update)
