import numpy as np

from tests.language.case import ROW, Formula
from tests.nn.case import ids


def changed(change, *inputs, **options):
    """`change(y, x, ...)` changes `y`, a clone of `x`. What it returns is not used."""

    def forward(ops, x, *others):
        change(y := x.clone(), x, *others)
        return y, x

    return Formula(forward, *(inputs or [ROW]), **options)


def assigned(key, value):
    def change(y, x):
        y[key(x) if callable(key) else key] = value(x)

    return changed(change)


def augmented(ops, x, y):
    z = x.clone()
    z += y
    z -= 1
    z *= 3
    z /= 2
    z[:, 1] += y[:, 0]
    return z


def filled(ops, x):
    table = ops.zeros(3, 5)
    table[:, 0::2] = ops.arange(3.0)
    table[1] = 7
    steps = x.new_zeros(x.size(0), 4, 5)
    for i in range(1, 4):
        steps[:, i] = steps[:, i - 1] * 0.5 + (x[:, i] * table).sum(1)
    return steps


CASES = {
    "augmented": Formula(augmented),
    "arithmetic": changed(lambda y, x: y.add_(x, alpha=2).sub_(1).mul_(3).div_(2).neg_()),
    "pow": changed(lambda y, x: y.pow_(2)),
    "abs": changed(lambda y, x: y.abs_()),
    "sqrt": changed(lambda y, x: y.sqrt_()),
    "exp": changed(lambda y, x: y.exp_()),
    "log": changed(lambda y, x: y.log_()),
    "floor": changed(lambda y, x: y.floor_()),
    "round": changed(lambda y, x: y.round_()),
    "relu": changed(lambda y, x: y.relu_()),
    "sigmoid": changed(lambda y, x: y.sigmoid_()),
    "tanh": changed(lambda y, x: y.tanh_()),
    "clamp": changed(lambda y, x: y.clamp_(-2, 2).clamp_min_(-1).clamp_max_(1)),
    "masked_fill": changed(lambda y, x: y.masked_fill_(x < 0, 3)),
    "triangles": changed(lambda y, x: y.tril_(1).triu_()),
    "fill": changed(lambda y, x: y.fill_(2.5)),
    "scatter": changed(lambda y, x, i: y.zero_().scatter_(1, i, 1), (4,), ids((2,), 4)),
    "scatter_add": changed(lambda y, x, i: y.scatter_add_(1, i, x), (4,), ids((4,), 4)),
    "of_a_dropped_view": Formula(lambda ops, x: (x * 2).transpose(1, 2).add_(1)),
    "of_copies": Formula(
        lambda ops, x: (
            *(y.zero_() for y in (x**1, x.repeat(1, 1, 1, 1), x.roll(0, 1), x.flip(1))),
            x,
        )
    ),
    "assign_number": assigned(np.s_[:, 1], lambda x: 2.5),
    "assign_slices": assigned(np.s_[:, 1:, ..., ::2], lambda x: x[:, :3, :, 2:]),
    "assign_broadcast": assigned(np.s_[..., -1, 1:3], lambda x: x[:, :1, 0, :2]),
    "assign_all": assigned(np.s_[:], lambda x: x.flip(1)),
    "assign_mask": assigned(lambda x: x > 0, lambda x: 0),
    "assign_mask_of_rows": assigned(lambda x: x[..., 0] > 0, lambda x: -1),
    "assign_in_turn": Formula(filled, finite=True),
}
