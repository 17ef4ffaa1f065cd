"""The tree of the shards' sums, and the tree of the workers that add them."""

import math
from collections import Counter

import pytest

from sparkdl.exchange import even_runs
from sparkdl.exchange.topology import edges_of
from sparkdl.exchange.tree import subtrees


def test_runs_are_even_and_made_of_few_subtrees():
    for shards in range(1, 70):
        for workers in range(1, shards + 1):
            runs = even_runs(shards, workers)
            assert [shard for run in runs for shard in run] == list(range(shards))
            assert {len(run) for run in runs} <= {shards // workers, -(-shards // workers)}
            whole = workers == shards or (workers.bit_count() == 1 and shards % workers == 0)
            for edge in edges_of(workers, tree=True):
                below = range(runs[edge.workers[0]].start, runs[edge.workers[-1]].stop)
                nodes = subtrees(range(shards), below)
                assert [shard for node in nodes for shard in node] == list(below)
                assert len(nodes) <= (1 if whole else math.ceil(math.log2(shards)))


@pytest.mark.parametrize("workers", [*range(1, 20), 64, 100, 512])
def test_a_tree_is_shallow_and_loads_nobody_with_more_than_two(workers):
    edges = edges_of(workers, tree=True)
    assert max(Counter(edge.receiver for edge in edges).values()) <= 2
    assert max(Counter(edge.sender for edge in edges).values()) <= 2
    feeders = {edge.sender: edge.receiver for edge in edges if edge.feeds}
    assert len(feeders) == sum(edge.feeds for edge in edges) == workers

    def hops(rank):
        return 0 if rank is None else 1 + hops(feeders[rank])

    assert max(map(hops, feeders)) <= max(math.ceil(math.log2(workers)), 1)
