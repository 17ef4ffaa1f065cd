"""Which shards a slow worker gives up, and when."""

from itertools import combinations, pairwise

import numpy as np

from sparkdl.exchange import even_runs
from sparkdl.training.workers.balance import REVIEWS, Balancer, with_margins


def review(balancer, runs, costs, idle=0.0):
    seconds = [cost for cost, run in zip(costs, runs, strict=True) for _ in run]
    return balancer.review(runs, seconds, slowest(runs, costs) + idle)


def slowest(runs, costs):
    return max(cost * len(run) for cost, run in zip(costs, runs, strict=True))


def test_a_worker_that_stays_slow_gives_up_shards_and_gets_them_back():
    balancer, even = Balancer(12, 3), list(even_runs(12, 3))
    uneven = [range(5), range(5, 7), range(7, 12)]
    assert [review(balancer, even, [1, 2.5, 1]) for _ in range(3)] == [None, None, uneven]
    assert [review(balancer, uneven, [1, 1, 1]) for _ in range(3)] == [None, None, even]


def test_shards_come_back_also_for_a_small_gain():
    balancer, uneven = Balancer(12, 2), [range(7), range(7, 12)]
    assert not any(review(balancer, uneven, [1, 1.5]) for _ in range(9))
    assert [review(balancer, uneven, [1, 1]) for _ in range(3)][-1] == [range(6), range(6, 12)]


def test_nothing_moves_for_a_hiccup_or_a_gain_that_is_lost_in_other_waits():
    balancer, even = Balancer(12, 3), even_runs(12, 3)
    assert not any(review(balancer, even, [1, cost, 1]) for cost in [9, 9, 1] * 3)
    assert not any(review(balancer, even, [1, 3, 1], idle=100) for _ in range(9))
    assert not any(review(balancer, even, [0, 0, 0]) for _ in range(9))


def test_the_new_runs_are_the_best_of_those_whose_rows_the_workers_hold():
    random, moved = np.random.default_rng(0), 0
    for _ in range(200):
        shards = random.integers(3, 13).item()
        workers = random.integers(2, min(shards, 6)).item()
        costs, balancer = np.exp(random.normal(size=workers)), Balancer(shards, workers)
        even, held = even_runs(shards, workers), with_margins(shards, workers)
        cuts = combinations(range(1, shards), workers - 1)
        deals = [[range(*pair) for pair in pairwise((0, *each, shards))] for each in cuts]
        possible = [x for x in deals if all({*a} <= {*b} for a, b in zip(x, held, strict=True))]
        best = min(slowest(each, costs) for each in possible)
        *_, runs = (review(balancer, even, costs) for _ in range(REVIEWS))
        assert bool(runs) == (best < 0.85 * slowest(even, costs))
        if runs:
            moved += 1
            assert runs in possible
            assert np.isclose(slowest(runs, costs), best)
    assert moved > 50
