"""Steps are taken in slices or whole, whichever is faster."""

import numpy as np
import pytest

from sparkdl.exchange import overlap
from sparkdl.exchange.overlap import PERIOD, TRIAL, WARM_UP, OverlapTrial
from tests.exchange.test_rounds import Halving
from tests.exchange.workers import (
    TRANSPORTS,
    assert_sum,
    copy_of,
    launched,
    open_hub,
    step,
    weights_seen,
)


@pytest.mark.parametrize(
    ("sliced", "whole", "whole_steps"),
    [(0.009, 0.016, TRIAL), (0.005, 0.004, PERIOD - TRIAL - WARM_UP), (0.5, 0.4, 0)],
)
def test_short_steps_try_both_ways_in_each_period(sliced, whole, whole_steps):
    trial, taken, now = OverlapTrial(), [], 0
    for _ in range(2 * PERIOD):
        taken.append(trial.overlaps(now))
        now += sliced if taken[-1] else whole
    assert taken[:PERIOD] == taken[PERIOD:]
    assert taken.count(False) == 2 * whole_steps


@pytest.mark.parametrize("name", ["tcp", "tree"])
def test_the_two_ways_follow_each_other_in_any_order(name, monkeypatch):
    ways = iter([True, False, False, True, True, False])
    monkeypatch.setattr(overlap.OverlapTrial, "overlaps", lambda trial, now: next(ways))
    with open_hub(5, **TRANSPORTS[name]) as hub, launched(hub, 4):
        for seed, sliced in enumerate([True, False, False, True, True, False]):
            total = step(hub, seed, Halving(hub))
            assert hub.overlaps == sliced
            hub.gradient *= 1 + sliced
            assert_sum(hub, total, seed)
            for each in hub.slices:
                hub.weights[each] = hub.gradient[each] / 2
            np.testing.assert_equal(weights_seen(hub), [copy_of(hub.weights)] * 5)
