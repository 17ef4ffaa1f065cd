"""Moving shards from a worker that stays slow to faster ones."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import pairwise

from sparkdl.exchange import even_runs

LEAST_GAIN = 0.15  # of the time that training takes
REVIEWS = 3  # in a row that must each promise that gain


def with_margins(shards: int, workers: int) -> list[range]:
    """Each worker's even run and half as much on either side: all that a `Balancer` may give it."""
    margin = -(-shards // (2 * workers))
    runs = even_runs(shards, workers)
    return [range(max(run.start - margin, 0), min(run.stop + margin, shards)) for run in runs]


class Balancer:
    """For one launch."""

    def __init__(self, shards: int, workers: int) -> None:
        self._held, self._even = with_margins(shards, workers), even_runs(shards, workers)
        self._promising = 0

    def review(
        self, runs: Sequence[range], seconds: Sequence[float], elapsed: float
    ) -> list[range] | None:
        """Better runs, if it is time for them. Each shard's steps took `seconds` of `elapsed`."""
        costs = [sum(seconds[run.start : run.stop]) / len(run) for run in runs]
        times = sorted(
            x * n
            for x, held in zip(costs, self._held, strict=True)
            for n in range(1, len(held) + 1)
        )
        best = times[bisect_left(times, True, key=lambda x: bool(self._within(costs, x)))]
        now = _slowest(costs, runs)
        # The even runs have the fewest gradients to send, so they need promise no gain.
        returns = [*runs] != [*self._even] and _slowest(costs, self._even) <= now
        gains = now - best > LEAST_GAIN * elapsed
        self._promising = self._promising + 1 if gains or returns else 0
        if self._promising < REVIEWS:
            return None
        self._promising = 0
        return self._within(costs, best) if gains else [*self._even]

    def _within(self, costs: Sequence[float], limit: float) -> list[range] | None:
        """Runs of which none takes longer than `limit`, as near to the even ones as they can be."""
        shards = self._held[-1].stop
        most = [
            sum(cost * n <= limit for n in range(1, len(held) + 1))
            for cost, held in zip(costs, self._held, strict=True)
        ]
        earliest = [*(held.start for held in self._held[1:]), shards]
        stops = [(0, 0)]  # the first and the last place at which each run can end
        for count, held, first in zip(most, self._held, earliest, strict=True):
            stops.append((max(stops[-1][0] + 1, first), min(stops[-1][1] + count, held.stop)))
            if not count or stops[-1][0] > stops[-1][1]:
                return None
        bounds = [shards]
        for count, even, (first, last) in reversed([*zip(most, self._even, stops, strict=False)]):
            bounds.append(min(max(even.start, first, bounds[-1] - count), last, bounds[-1] - 1))
        return [range(start, stop) for start, stop in pairwise(reversed(bounds))]


def _slowest(costs: Sequence[float], runs: Sequence[range]) -> float:
    return max(cost * len(run) for cost, run in zip(costs, runs, strict=True))
