import numpy as np
import pytest

from sparkdl import Model, nn
from tests.nn.case import network

ONES = np.ones((50, 5, 20, 20))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("p", [0.1, 0.5, 0.9])
def test_it_drops_its_share_independently_and_scales_the_rest(p, dtype, isa):
    y = Model(nn.Dropout(p), ONES.shape[1:], dtype=dtype).forward(ONES).ravel()
    np.testing.assert_allclose(y[y != 0], 1 / (1 - p), rtol=1e-6)
    assert np.mean(y == 0) == pytest.approx(p, abs=0.006)
    for lag in 1, 16, ONES[0].size:
        assert abs(np.corrcoef(y[lag:], y[:-lag])[0, 1]) < 0.013


@pytest.mark.parametrize(
    "forward",
    [
        lambda x, drop, pool: drop(x),
        lambda x, drop, pool: drop(pool(x)),
        lambda x, drop, pool: pool(drop(x)),
        lambda x, drop, pool: drop(drop(x.transpose(1, 3))).transpose(1, 3),
        lambda x, drop, pool: drop(x) + drop(x),
    ],
)
def test_backward_has_the_masks_of_forward(forward, isa):
    model = Model(network(nn, forward, drop=nn.Dropout(), pool=nn.AvgPool2d(1)), ONES.shape[1:])
    y = model.forward(ONES)
    for _ in range(2):
        np.testing.assert_array_equal(model.backward(ONES), y)
        model.predict(ONES)


def test_masks_follow_the_seed_and_differ_by_call_and_by_use():
    def masks(seed):
        model = Model(network(nn, lambda x, d: (d(x), d(x)), d=nn.Dropout()), (9999,), seed)
        return np.concatenate([model.forward(np.ones(9999)) for _ in range(2)])

    np.testing.assert_array_equal(masks(1), masks(1))
    np.testing.assert_allclose(np.corrcoef([*masks(1), *masks(2)]), np.eye(8), atol=0.04)


def test_inference_drops_nothing():
    np.testing.assert_array_equal(Model(nn.Dropout(), ONES.shape[1:]).predict(ONES), ONES)


def by_function(function):
    class Dropping(nn.Module):
        def forward(self, x):
            return function(x, 0.25, self.training)

    return Dropping()


@pytest.mark.parametrize("layer", [nn.Dropout2d(0.25), by_function(nn.functional.dropout2d)])
def test_whole_channels_are_dropped(layer):
    x = np.ones((100, 100, 2, 3))
    model = Model(layer, x.shape[1:])
    y = model.forward(x)
    np.testing.assert_allclose(y, (y[..., :1, :1] != 0) * x / 0.75, rtol=1e-6)
    assert np.ptp(y, 0).all()
    assert np.ptp(y, 1).all()
    assert np.mean(y == 0) == pytest.approx(0.25, abs=0.02)
    np.testing.assert_array_equal(model.backward(x), y)
    np.testing.assert_array_equal(model.predict(x), x)


def test_the_function_follows_its_argument_and_not_the_mode():
    model = Model(by_function(nn.functional.dropout), ONES.shape[1:])
    assert np.mean(model.forward(ONES) == 0) == pytest.approx(0.25, abs=0.006)
    np.testing.assert_array_equal(model.predict(ONES), ONES)
    always = Model(network(nn, nn.functional.dropout), ONES.shape[1:])
    assert np.mean(always.predict(ONES) == 0) == pytest.approx(0.5, abs=0.006)
