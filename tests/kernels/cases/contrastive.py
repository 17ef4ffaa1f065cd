import numpy as np

from tests.kernels.case import Call, between, case, coin, normal, pick, rounded, width
from tests.kernels.cases.softmax import softmax


@case("contrastive_loss")
def forward(rng):
    size = width(rng)
    logits, bias = rounded(normal(rng, size, size) * pick(rng, 1, 20)), normal(rng, size)
    ids = rng.integers(between(rng, 1, 2 * size), size=size).astype(float)
    hits = (ids[:, None] == ids) & ~np.eye(size, dtype=bool)

    def logarithms(x):
        return softmax(np.where(hits, -np.inf, x + bias), log=True)

    arguments = {"logits": logits, "ids": ids, "bias": bias}
    expected = {
        "loss": -logarithms(logits).diagonal(),
        "gradient": np.exp(logarithms(logits)) - np.eye(size),
    }
    gradients = {"gradient": (lambda x: -logarithms(x).trace(), logits)}
    return Call(arguments | ({"gradient": logits} if coin(rng) else {}), expected, gradients)
