"""The sum over the shards of one worker, which computes them in turn."""

import operator
from collections.abc import Mapping

import numpy as np

from sparkdl.exchange.buffers import Array
from sparkdl.exchange.totals import Total, add_totals
from sparkdl.exchange.tree import folded, subtrees


class Accumulator:
    """Adds up the gradients of a `run` of shards, into one for each of its `subtrees`.

    Each shard's gradient is computed in `slots[0]`. The other slots are a stack of the sums that
    wait for their siblings. Subtree k ends in slot k + 1, but the last one in slot 0.
    The caller turns off NumPy's warnings of overflow: a diverging run is the loop's to report.
    """

    def __init__(self, slots: Mapping[int, Array], shards: int, run: range, rank: int) -> None:
        self._slots, self._rank = slots, rank
        self._leaves = [run[i : i + 1] for i in range(len(run))]
        self._depths = [len(subtrees(range(shards), run[:i])) for i in range(len(run) + 1)]
        self._subtrees = subtrees(range(shards), run)
        self._totals: list[Total] = []

    @property
    def at_last(self) -> bool:
        """Whether the shard that is being computed is the run's last."""
        return len(self._totals) == len(self._leaves) - 1

    def keep(self, total: Total) -> None:
        """Put away the results of a shard that is not the last."""
        done, slots = len(self._totals), self._slots
        before, after, latest = self._depths[done], self._depths[done + 1], slots[0]
        if after > before:
            np.copyto(slots[after], latest)
        for depth in range(before, after - 1, -1):
            latest = np.add(slots[depth], latest, out=slots[depth])
        rows = {name: (x.copy(), values.copy()) for name, (x, values) in total.rows.items()}
        self._totals.append(total._replace(rows=rows))

    def finish_slice(self, place: slice) -> list[Array]:
        """One slice of each subtree's gradient, once the last shard has computed that slice."""
        before, after = self._depths[-2:]
        latest = self._slots[0][place]
        for depth in range(before, after - 1, -1):
            np.add(self._slots[depth][place], latest, out=latest)
        return [*(self._slots[depth][place] for depth in range(1, after)), latest]

    def finish(self, last: Total) -> list[Total]:
        """Each subtree's total, with the seconds of the whole run. The next step may then begin."""
        totals, self._totals = [*self._totals, last], []
        data, compute = map(sum, zip(*(each.seconds for each in totals), strict=True))
        known = dict(zip(self._leaves, totals, strict=True))
        sums = [folded(node, known, add_totals) for node in self._subtrees]
        return [Total(each.tally, each.rows, (data, compute), self._rank) for each in sums]

    def sums_of(self, numbers: list[float]) -> list[float]:
        """For each subtree, from a number for each shard."""
        known = dict(zip(self._leaves, numbers, strict=True))
        return [folded(node, known, operator.add) for node in self._subtrees]
