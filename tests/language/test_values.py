"""What a comparison with PyTorch on small arrays does not show."""

import math

import numpy as np
import pytest

from sparkdl import Model, nn, ops
from tests.language.case import F
from tests.nn.case import network
from tests.nn.comparison import TOLERANCE

LARGE = 2**53 + 1  # which no float holds


@pytest.mark.parametrize(
    "use",
    [
        lambda x, table: table(x % 5),
        lambda x, table: table((x.flip(1)[:, :1] // 2 + 1).clamp(0, 4)),
        lambda x, table: table(ops.where(x > 4, 0, x)) * (x != 0)[..., None],
        lambda x, table: table(x & 3),
        lambda x, table: ops.arange(5.0)[x % 5],
        lambda x, table: ops.ones_like(x).gather(1, x % 2),
        lambda x, table: F(ops).one_hot(x % 5, 5),
    ],
)
def test_an_input_that_reaches_an_index_is_int64(use):
    both = network(nn, lambda x, y, table: (x, y, use(x, table)), table=nn.Embedding(5, 2))
    x, y, _ = Model(both, [(2,), (2,)]).predict([LARGE, 1], [2, 1])
    assert (x.tolist(), x.dtype, y.dtype) == ([LARGE, 1], "int64", "float32")


def test_an_input_that_is_cast_stays_a_float():
    model = Model(network(nn, lambda x: (x, ops.arange(5)[x.long()])), (2,))
    np.testing.assert_equal(model.predict([2.5, 4.75]), ([2.5, 4.75], [2, 4]))


def test_an_input_that_is_changed_in_place_is_changed_once_in_each_mode():
    class Shifted(nn.Module):
        def forward(self, x):
            return x.add_(1 + self.training)

    model, x = Model(Shifted(), (1,)), np.zeros(1, np.float32)
    assert (model.predict(x), model.forward(x), x) == (1, 2, 0)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("draw", "cdf"),
    [
        (ops.rand_like, lambda x: x),
        (ops.randn_like, np.vectorize(lambda x: (1 + math.erf(x / math.sqrt(2))) / 2)),
    ],
)
def test_random_numbers_are_independent_and_have_their_distribution(draw, cdf, dtype, isa):
    model = Model(network(nn, lambda x: (draw(x), draw(x))), (200,), dtype=dtype)
    (a, b), (c, _) = (model.forward(np.zeros((100, 200))) for _ in range(2))
    gaps = cdf(np.sort(a.ravel())) - np.linspace(0, 1, a.size)
    assert np.abs(gaps).max() < 2 / math.sqrt(a.size)  # Kolmogorov's bound at p = 0.001
    for other in b, c, np.roll(a, 1, 0), np.roll(a, 1, 1):
        assert abs(np.corrcoef(a.ravel(), other.ravel())[0, 1]) < 4 / math.sqrt(a.size)


@pytest.mark.parametrize("run", [Model.forward, Model.predict])
def test_random_numbers_follow_from_the_seed(run):
    noise, x = network(nn, ops.randn_like), np.zeros((130, 2))  # more than one batch of `predict`
    first, same, other = (run(Model(noise, (2,), seed), x) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first, same)
    assert len(np.unique([first, other])) == 2 * x.size


def test_backward_sees_the_numbers_that_forward_drew():
    model, ones = Model(network(nn, lambda x: x * ops.randn_like(x)), (50,)), np.ones((3, 50))
    drawn = model.forward(ones)
    model.predict(ones)
    np.testing.assert_array_equal(model.backward(ones), drawn)


def test_long_sums_stay_accurate(isa):
    def sums(x):
        return (
            x.mean((1, 2)),
            x.mT.sum((1, 2)),
            x.view(-1, 2**21, 2).mean(1),
            x.flatten(1).norm(1, 1),
        )

    got = Model(network(nn, sums), (2048, 2048)).predict(np.full((2048, 2048), 0.1, np.float32))
    for each, expected in zip(got, (0.1, 0.1 * 2**22, 0.1, 0.1 * 2**22), strict=True):
        np.testing.assert_allclose(each, expected, rtol=2e-6)


@pytest.mark.parametrize(
    "forward",
    [
        lambda i, table, weight: table(i),
        lambda i, table, weight: weight[i],
        lambda i, table, weight: weight[1] + 0 * i[..., None],
        lambda i, table, weight: weight.expand(i.size(0), 3, 1).gather(1, i[..., None]),
    ],
)
def test_a_gradient_over_many_repeats_stays_accurate(forward, isa):
    count, members = 2**20, {"table": nn.Embedding(3, 1), "weight": nn.Parameter((3, 1))}
    model = Model(network(nn, forward, **members), (count,))
    model.backward(np.full_like(model.forward(np.ones((1, count), np.int64)), 0.1))
    (gradient,) = model.gradients().values()
    np.testing.assert_allclose(gradient.ravel(), [0, 0.1 * count, 0], TOLERANCE["float32"])


@pytest.mark.parametrize("wrap", [float, np.atleast_1d])
def test_the_two_zeros_are_different_constants(wrap):
    model = Model(network(nn, lambda x: (x / wrap(0.0), x / wrap(-0.0))), (1,))
    np.testing.assert_equal(model.predict([1.0]), ([np.inf], [-np.inf]))
