"""Where edges meet, on the driver or on a worker: reads what they carry, and adds the siblings."""

import operator
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from sparkdl._memory import aligned_empty
from sparkdl.exchange.buffers import LARGEST_SLICE, Array
from sparkdl.exchange.compression import read_values
from sparkdl.exchange.edges import Inlet
from sparkdl.exchange.frames import Frame, Kind, Stamp, read_frame
from sparkdl.exchange.invitation import Invitation
from sparkdl.exchange.stream import Reading
from sparkdl.exchange.totals import Total, add_totals, read_total
from sparkdl.exchange.tree import folded, halves, subtrees


class Junction:
    """Gives one sum for each of the `subtrees` below it.

    It reads one slice of one inlet at a time, so it keeps no buffer for any of them. A summing
    round is `denominators`, then `add` for each slice, then `totals`.
    """

    def __init__(
        self, invitation: Invitation, inlets: Sequence[Inlet], runs: Sequence[range]
    ) -> None:
        def shards_of(first: Inlet, last: Inlet) -> range:
            return range(runs[first.edge.workers[0]].start, runs[last.edge.workers[-1]].stop)

        root, buffers = range(invitation.shards), invitation.buffers
        self.subtrees = subtrees(root, shards_of(inlets[0], inlets[-1]))
        self._invitation = invitation
        self._carried = [(each, subtrees(root, shards_of(each, each))) for each in inlets]
        self._sources: dict[range, tuple[Inlet, int, Array | None]] = {
            node: (inlet, index, None if inlet.slots is None else inlet.slots[slot])
            for inlet, nodes in self._carried
            for index, (node, slot) in enumerate(zip(nodes, slots_of(nodes), strict=True))
        }
        size = LARGEST_SLICE // buffers.itemsize
        self._scratch: dict[int, Array] = defaultdict(lambda: aligned_empty(size, buffers.dtype))

    def replies(self, stamp: Stamp) -> Reading[list[Frame]]:
        """One for each shard, in order."""
        frames = []
        for inlet, nodes in self._carried:
            for _ in range(nodes[0].start, nodes[-1].stop):
                frames.append((yield from read_frame(inlet.stream, stamp, Kind.REPLY)))
        return frames

    def denominators(self, stamp: Stamp) -> Reading[list[float]]:
        known: dict[range, float] = {}
        for inlet, nodes in self._carried:
            yield from read_frame(inlet.stream, stamp, Kind.SUM)
            numbers = yield from inlet.stream.read(8 * len(nodes))
            known.update(zip(nodes, np.frombuffer(numbers, np.float64).tolist(), strict=True))
        return [folded(node, known, operator.add) for node in self.subtrees]

    def add(self, place: slice, outs: Sequence[Array]) -> Reading[None]:
        """Leave that slice of each subtree's gradient in `outs`."""
        for node, out in zip(self.subtrees, outs, strict=True):
            if (found := (yield from self._sum(node, place, out, 0))) is not out:
                np.copyto(out, found)

    def totals(self, stamp: Stamp) -> Reading[list[Total]]:
        known: dict[range, Total] = {}
        length = 0
        for inlet, nodes in self._carried:
            yield from read_frame(inlet.stream, stamp, Kind.TOTALS)
            for node in nodes:
                known[node] = yield from read_total(inlet.stream, self._invitation, length)
                length = length or len(known[node].tally)
        return [folded(node, known, add_totals) for node in self.subtrees]

    def _sum(self, node: range, place: slice, out: Array, depth: int) -> Reading[Array]:
        """The result is `out`, or a shared slot's own slice."""
        if node not in self._sources:
            left, right = halves(node)
            first = yield from self._sum(left, place, out, depth)
            spare = self._scratch[depth][: len(out)]
            second = yield from self._sum(right, place, spare, depth + 1)
            np.add(first, second, out=out)
            return out
        inlet, index, shared = self._sources[node]
        if shared is None:
            yield from read_values(inlet.stream, out, self._invitation.compressed)
            return out
        if index == 0:
            yield from inlet.stream.read(1)  # which says that the slice is ready
        return shared[place]


def slots_of(nodes: Sequence[range]) -> list[int]:
    """The slot of each subtree that an edge carries, as an `Accumulator` leaves them."""
    return [*range(1, len(nodes)), 0]
