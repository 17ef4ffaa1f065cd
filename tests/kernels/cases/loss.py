import numpy as np

from tests.kernels.case import Call, between, case, coin, maybe, normal, pick, positive, width
from tests.kernels.cases.activation import sigmoid
from tests.kernels.cases.softmax import softmax


def loss_call(rng, arguments, losses, slopes, denominators):
    """`losses(x)` and `slopes` have the shape of x, and `denominators` has one number a row."""
    x = arguments["x"]
    row_weight = maybe(rng, positive(rng, len(x)))
    weights = np.ones(len(x)) if row_weight is None else row_weight

    def total(x):
        return losses(x).sum((1, 2)) @ weights

    expected, gradients = {"sums": np.array([total(x), denominators @ weights])}, {}
    if between(rng, 0, 3):
        expected["dx"], gradients["dx"] = slopes * weights[:, None, None], (total, x)
    return Call(arguments | {"row_weight": row_weight}, expected, gradients, float64=("sums",))


@case("class_loss")
def class_loss(rng):
    classes = width(rng)
    x = 4 * normal(rng, between(rng, 1, 9), pick(rng, 1, 1, 5), classes)
    target = rng.integers(-1, classes + 1, x.shape[:2])
    class_weight, logits = positive(rng, classes), coin(rng)
    smoothing = pick(rng, 0, 0.25) if logits else 0
    hot = target[..., None] == np.arange(classes)
    mass = hot.any(2, keepdims=True) * (hot * (1 - smoothing) + smoothing / classes) * class_weight
    arguments = {"x": x, "target": target, "class_weight": class_weight, "smoothing": smoothing}
    return loss_call(
        rng,
        arguments | {"log_probabilities": not logits},
        lambda x: -mass * (softmax(x, log=True) if logits else x),
        softmax(x, log=False) * mass.sum(2, keepdims=True) - mass if logits else -mass,
        (hot * class_weight).sum((1, 2)),
    )


def element_loss(rng, formula, slope):
    shape = between(rng, 1, 5), pick(rng, 1, 1, 3, 70), width(rng)
    x, target = pick(rng, 1, 32) * normal(rng, *shape), positive(rng, *shape) / 2
    parameter = maybe(rng, positive(rng, *shape[1:]))
    p, size = 1 if parameter is None else parameter, x[0].size
    return loss_call(
        rng,
        {"x": x, "target": target, "parameter": parameter},
        lambda x: formula(x, target, p) / size,
        slope(x, target, p) / size,
        np.ones(len(x)),
    )


FORMULAS = {
    "mse_loss": (lambda x, t, p: (x - t) ** 2, lambda x, t, p: 2 * (x - t)),
    "l1_loss": (lambda x, t, p: abs(x - t), lambda x, t, p: np.sign(x - t)),
    "huber_loss": (
        lambda x, t, p: np.where(abs(x - t) < p, (x - t) ** 2 / 2, p * (abs(x - t) - p / 2)),
        lambda x, t, p: (x - t).clip(-p, p),
    ),
    "bce_with_logits_loss": (
        lambda x, t, p: p * t * np.logaddexp(0, -x) + (1 - t) * np.logaddexp(0, x),
        lambda x, t, p: (1 - t) * sigmoid(x) - p * t * sigmoid(-x),
    ),
}
for name, (formula, slope) in FORMULAS.items():
    case(name, formula=formula, slope=slope)(element_loss)
