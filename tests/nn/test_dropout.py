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
