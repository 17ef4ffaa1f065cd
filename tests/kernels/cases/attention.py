from itertools import pairwise

import numpy as np

from tests.kernels.case import Call, between, case, normal, pick, rounded, width
from tests.kernels.expressions import noise


def rows(q, k, ends, longest, p=0, key=None, stream=0, **_):
    """Each row's tokens, its (heads, queries, keys) softmax, and what dropout multiplies it by."""
    drawn = noise(key, stream, (*q.shape[:2], longest)) if p else np.ones((*q.shape[:2], longest))
    for start, end in pairwise([0, *ends]):
        span = slice(start, end)
        scores = np.einsum("ihw,jhw->hij", q[span], k[span]) / np.sqrt(q.shape[2])
        weights = np.exp(scores - scores.max(2, keepdims=True, initial=-np.inf))
        kept = drawn[span, :, : end - start].transpose(1, 2, 0) >= p
        yield span, weights / weights.sum(2, keepdims=True), kept / (1 - p or 1)


def attention(v, **given):
    y = np.zeros(v.shape)
    for span, weights, kept in rows(**given):
        y[span] = np.einsum("hij,jhw->ihw", weights * kept, v[span])
    return y


def draw(rng):
    """Rows that are empty or take several panels, with filler after them."""
    lengths = [pick(rng, 0, width(rng), width(rng), 131) for _ in range(between(rng, 1, 3))]
    tokens, heads, size = max(sum(lengths) + pick(rng, 0, 5), 1), between(rng, 1, 3), width(rng)
    together = normal(rng, tokens, 3, heads, size).swapaxes(0, 1)
    q, k, v = pick(rng, together, together.copy())
    q[...] = rounded(q * pick(rng, 1, 4))
    given = {"q": q, "k": k, "v": v, "ends": np.cumsum(lengths)}
    given["longest"] = max(lengths) + pick(rng, 0, 9) or 1
    if p := pick(rng, 0, 0, 0.125, 0.5, 0.5, 1):
        given |= {"p": p, "key": rng.integers(2**63, size=1), "stream": between(rng, 0, 99)}
    return given


@case("attention")
def forward(rng):
    given = draw(rng)
    return Call(given, {"y": attention(**given)}, any_size=("ends",))


@case("attention_backward")
def backward(rng):
    given = draw(rng)
    q, k, v = (given[name] for name in "qkv")
    dy, (dq, dk, dv) = normal(rng, *q.shape), np.zeros((3, *q.shape))
    for span, weights, kept in rows(**given):
        dv[span] = np.einsum("hij,ihw->jhw", weights * kept, dy[span])
        g = np.einsum("ihw,jhw->hij", dy[span], v[span]) * kept
        g = weights * (g - (g * weights).sum(2, keepdims=True)) / np.sqrt(q.shape[2])
        dq[span] = np.einsum("hij,jhw->ihw", g, k[span])
        dk[span] = np.einsum("hij,ihw->jhw", g, q[span])
    gradients = {
        f"d{name}": (lambda x, name=name: np.vdot(attention(**given | {name: x}), dy), given[name])
        for name in "qkv"
    }
    return Call(given | {"dy": dy}, {"dq": dq, "dk": dk, "dv": dv}, gradients, any_size=("ends",))
