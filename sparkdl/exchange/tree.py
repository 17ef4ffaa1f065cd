"""The fixed order in which the shards' gradients are added.

A node of the tree is a range of shards, and its sum is that of its two halves. Only such siblings
are ever added, so the bits do not depend on who does the adding.
"""

from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import TypeVar

T = TypeVar("T")


def halves(node: range) -> tuple[range, range]:
    middle = (len(node) + 1) // 2
    return node[:middle], node[middle:]


def subtrees(root: range, run: range) -> list[range]:
    """The fewest nodes that make up `run`, in order."""
    if run.stop <= root.start or root.stop <= run.start:
        return []
    if run.start <= root.start and root.stop <= run.stop:
        return [root]
    return [node for half in halves(root) for node in subtrees(half, run)]


def folded(node: range, known: Mapping[range, T], add: Callable[[T, T], T]) -> T:
    """A node's sum, from those of the nodes below it that are `known`."""
    if node in known:
        return known[node]
    left, right = halves(node)
    return add(folded(left, known, add), folded(right, known, add))


def even_runs(shards: int, workers: int) -> tuple[range, ...]:
    """Each worker's shards. They are subtrees if the workers are the shards, or a power of two that
    divides them."""
    bounds = [-(-rank * shards // workers) for rank in range(workers + 1)]
    return tuple(range(start, stop) for start, stop in pairwise(bounds))
