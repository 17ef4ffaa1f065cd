"""A network cannot reduce over its batch, so the reductions are of a parameter, `w`."""

import numpy as np

from tests.nn.case import between, called, ids

ROW, SHARES = (4, 3), between((4, 3), 0.05, 0.95)
WEIGHT, LABELS = np.array([0.5, 2.0, 0.0, 1.0]), np.array([3, 1, -100, 0, 1])
SOFT = np.array([[0.25, 0.0, 0.75, 0.0], [0.5, 0.125, 0.125, 0.25]])
EACH, SUM = {"reduction": "none"}, {"reduction": "sum"}
SMOOTH = {"label_smoothing": 0.2}


def _whole(loss, target, **options):
    """`loss(F)` is the function."""

    def forward(F, x, w, target, **constants):
        return x * loss(F)(w, target, **options | constants)

    arrays = {name: each for name, each in options.items() if isinstance(each, np.ndarray)}
    return called(forward, (), w=(len(target), 4), target=target, **arrays)


CASES = [
    called(lambda F, x, t: F.mse_loss(x, t, **EACH), ROW, ROW),
    called(lambda F, x, t: F.l1_loss(x, t, **EACH), ROW, ROW),
    called(lambda F, x, t: F.huber_loss(x, t, "none", 0.7), ROW, ROW),
    called(lambda F, x, t: F.smooth_l1_loss(x, t, beta=0.7, **EACH), ROW, ROW),
    called(lambda F, x, t: F.smooth_l1_loss(x, t, beta=0.0, **EACH), ROW, ROW),
    called(lambda F, x, t: F.binary_cross_entropy(x, t, **EACH), SHARES, SHARES),
    called(
        lambda F, x, t, w: F.binary_cross_entropy(x, t, w, **EACH),
        *[between((4,), 0.1, 0.9)] * 2,
        w=WEIGHT,
    ),
    called(lambda F, x, t: F.binary_cross_entropy_with_logits(x * 50, t, **EACH), ROW, SHARES),
    called(lambda F, x, t: F.kl_div(x, t, **EACH), ROW, SHARES),
    called(lambda F, x, t: F.kl_div(x, t, log_target=True, **EACH), ROW, ROW),
    called(lambda F, x, t: F.nll_loss(x, t, **EACH), (4,), ids((), 4)),
    called(
        lambda F, x, t, w: F.nll_loss(x, t, w, ignore_index=1, **EACH), ROW, ids((3,), 4), w=WEIGHT
    ),
    called(lambda F, x, t: F.cross_entropy(x, t, **EACH), (4,), ids((), 4)),
    called(
        lambda F, x, t, w: F.cross_entropy(x, t, w, **SMOOTH, **EACH), ROW, ids((3,), 4), w=WEIGHT
    ),
    called(lambda F, x, t, w: F.cross_entropy(x, t, w, **SMOOTH, **EACH), ROW, SHARES, w=WEIGHT),
    _whole(lambda F: F.mse_loss, SOFT),
    _whole(lambda F: F.l1_loss, SOFT, **SUM),
    _whole(lambda F: F.smooth_l1_loss, SOFT, beta=0.3),
    _whole(
        lambda F: F.binary_cross_entropy_with_logits, SOFT, weight=WEIGHT, pos_weight=WEIGHT + 1
    ),
    _whole(lambda F: F.kl_div, SOFT, reduction="batchmean"),
    _whole(lambda F: F.nll_loss, LABELS, **SUM),
    _whole(lambda F: F.cross_entropy, LABELS),
    _whole(lambda F: F.cross_entropy, LABELS, weight=WEIGHT, **SMOOTH),
    _whole(lambda F: F.cross_entropy, SOFT, weight=WEIGHT),
]
