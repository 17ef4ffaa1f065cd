import numpy as np

from tests.kernels.case import Call, between, case, maybe, pick, width


@case("top_k")
def running(rng):
    """Small integers, so that products are exact and many tie."""
    rows, columns = pick(rng, 1, 7, 96, 800), pick(rng, 1, 5, 64, 257, 600)
    depth, k, first = pick(rng, width(rng), 300), pick(rng, 1, 3, 10, 70), between(rng, 70, 999)
    queries, items = (rng.integers(-2, 3, (n, depth)).astype(float) for n in (rows, columns))
    scores = -np.sort(-rng.choice([-np.inf, -np.inf, 0, 3, 9], (rows, k)))
    places = np.where(np.isinf(scores), -1, np.arange(k))
    products = queries @ items.T
    excluded = maybe(rng, np.unique(rng.integers(products.size, size=1 + products.size // 3)))
    if excluded is not None:
        products.flat[excluded] = -np.inf
    all_scores = np.hstack([scores, products])
    all_places = np.hstack([places, np.tile(first + np.arange(columns), (rows, 1))])
    best = np.argsort(-all_scores, axis=1, kind="stable")[:, :k]
    arguments = {"queries": queries, "items": items, "scores": scores, "places": places}
    expected = {
        "scores": np.take_along_axis(all_scores, best, 1),
        "places": np.take_along_axis(all_places, best, 1),
    }
    arguments |= {"first": first, "excluded": excluded}
    return Call(arguments, expected, any_size=("items", "excluded"))
