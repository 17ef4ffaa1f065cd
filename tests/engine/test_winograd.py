"""What one huge value does to the results of a convolution whose windows do not hold it."""

import numpy as np
import pytest

import sparkdl
from sparkdl import nn

HUGE, SIDE = 1e8, 24


def passes(dtype, x):
    model = sparkdl.Model(nn.Conv2d(32, 32, 3, padding=1, bias=False), x.shape[1:], dtype=dtype)
    weight = np.random.default_rng(1).uniform(-1, 1, (32, 32, 3, 3)).astype(np.float32)
    model.load_state_dict({"weight": weight})
    return np.stack([model.forward(x), model.backward(x)])


def errors_beside(place):
    """In forward and in backward, by pixel. They are zero where a window holds the huge value."""
    x = np.random.default_rng(0).uniform(-1, 1, (4, 32, SIDE, SIDE)).astype(np.float32)
    x[:, 0, place, place] = HUGE
    errors = np.abs(passes("float32", x) - passes("float64", x)).max(axis=(0, 1, 2))
    errors[place - 1 : place + 2, place - 1 : place + 2] = 0
    return errors


@pytest.mark.parametrize("place", range(8, 12))
def test_the_harm_is_bounded_and_stays_near(place):
    errors = errors_beside(place)
    assert errors.max() < 2e-6 * HUGE
    errors[place - 3 : place + 4, place - 3 : place + 4] = 0
    assert errors.max() < 1e-3


def test_the_switch_leaves_the_neighbours_unharmed(monkeypatch):
    assert errors_beside(9).max() > 0.1
    monkeypatch.setenv("SPARKDL_WINOGRAD", "0")
    assert errors_beside(9).max() < 1e-4


def test_another_setting_is_refused(monkeypatch):
    monkeypatch.setenv("SPARKDL_WINOGRAD", "off")
    with pytest.raises(ValueError, match="SPARKDL_WINOGRAD: expected 0 or 1, got 'off'"):
        errors_beside(9)
