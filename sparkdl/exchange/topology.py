"""Who sends to whom.

Under direct aggregation each worker has one edge, to the driver. Otherwise the workers are the
leaves of a binary tree whose root is the driver. Each other inner node is a junction, which the
first worker of its right half runs beside its own work. No worker runs two, so none receives or
sends more than two sums.
"""

from collections.abc import Iterator
from typing import NamedTuple

from sparkdl.exchange.buffers import Buffers
from sparkdl.exchange.tree import halves

_FEWEST_WORKERS = 4
_LEAST_GRADIENT = 256 * 1024  # bytes
_LEAST_TRAFFIC = 8 * 2**20  # bytes of gradient a step that the driver would receive


class Edge(NamedTuple):
    """Carries the sum over some `workers` up to a `receiver`, which is None for the driver.

    Each worker has one edge that `feeds` it: requests and weights come down that one.
    """

    workers: range
    sender: int
    receiver: int | None
    feeds: bool


def edges_of(workers: int, tree: bool) -> list[Edge]:
    """An edge's place in this list is its number. A receiver's edges are in the shards' order."""
    ranks = range(workers)
    if not tree or workers == 1:
        return [Edge(ranks[rank : rank + 1], rank, None, True) for rank in ranks]
    without_junction = (0, _runner(ranks))

    def below(node: range, receiver: int | None) -> Iterator[Edge]:
        for half in halves(node):
            if len(half) == 1:
                yield Edge(half, half.start, receiver, half.start in without_junction)
            else:
                yield Edge(half, _runner(half), receiver, True)
                yield from below(half, _runner(half))

    return list(below(ranks, None))


def _runner(node: range) -> int:
    return halves(node)[1].start


def tree_pays(buffers: Buffers, workers: int) -> bool:
    """The margins are for what a tree risks: its workers must be able to reach each other."""
    dense = buffers.gradient_size * buffers.itemsize
    large = dense >= _LEAST_GRADIENT and workers * dense >= _LEAST_TRAFFIC
    return large and workers >= _FEWEST_WORKERS
