"""A worker's end of the channel.

It has no thread of its own for the rounds. What can be sent, added or passed on without waiting is
done whenever the worker comes by, and in between the system's buffers keep the wire busy.
"""

import time
from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from sparkdl import _checks
from sparkdl._memory import aligned_zeros
from sparkdl.exchange.accumulator import Accumulator
from sparkdl.exchange.buffers import Array, Slice
from sparkdl.exchange.compression import read_values
from sparkdl.exchange.edges import Inlet, Outlet
from sparkdl.exchange.errors import Broken
from sparkdl.exchange.frames import Flag, Frame, Kind, Stamp, bad_frame, pack, read_frame
from sparkdl.exchange.invitation import Invitation
from sparkdl.exchange.junction import Junction, slots_of
from sparkdl.exchange.membership import Membership
from sparkdl.exchange.message import Message
from sparkdl.exchange.rows import Indices
from sparkdl.exchange.stream import Pump, Reading, Stream
from sparkdl.exchange.totals import Total, put_total

EAGER_SECONDS = 0.005  # covers a small model's wait for the next step


class Link:
    """One rank of one launch. It is used from one thread, apart from `fail`.

    `receive` gives a request for all of `shards`. If it is `summing`, each shard in turn is
    answered by `begin`, writing `gradient`, and `add`. If it also `overlaps`, the weights may
    still be on their way, and the work must pass through `gate`. Any other request gets a `reply`.

    `weights` and `gradient` are the same arrays for good. Either may be shared, so use them only
    while answering, and never write to `weights`. Unless they are `shared`, they lack the tables
    that must be `fetch`ed.
    """

    def __init__(self, invitation: Invitation, rank: int) -> None:
        self._invitation, buffers = invitation, invitation.buffers
        self._rank = _checks.integer("rank", rank, 0, invitation.workers - 1)
        self._membership = membership = Membership(invitation, rank)
        self.shared = membership.weights is not None
        self.weights: Array = (
            aligned_zeros(buffers.copy_size, buffers.dtype)
            if membership.weights is None
            else membership.weights
        )
        self.gradient: Array = membership.leaf.slots[0]
        self.shards = invitation.runs[rank]
        self.summing = self.overlaps = False
        self.waited = 0.0  # seconds in `gate` and `fetch`, since `begin`
        self._slices = {fine: buffers.slices(fine) for fine in (False, True)}
        self._others = {x: buffers.others(x == Flag.FROZEN) for x in (Flag.FROZEN, Flag.STATE)}
        self._size = buffers.gradient_size
        self._stamp = Stamp(invitation.launch)
        self._request: Frame | None = None
        self._arrived = 0  # how many of the dense weights, as the gradient counts them
        self._unsent: list[Slice] = []  # the next one is last
        self._denominators: list[float] = []

    def __enter__(self) -> "Link":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._membership.close()

    def fail(self, kind: str, text: str) -> None:
        """Make the driver's current or next wait raise WorkerFailed. This itself never raises."""
        self._membership.fail(kind, text)

    def fetch(self, wanted: Sequence[tuple[str, Indices, Array]]) -> None:
        """For each table's name and sorted, distinct indices, fills an array with those rows."""
        began = time.perf_counter()
        try:
            self._membership.fetch(wanted)
        except Broken as error:
            raise self._membership.lost(error) from error
        self.waited += time.perf_counter() - began

    def receive(self) -> Message | None:
        """The next request. None means leave."""
        if not self._stamp.round:
            self._connect()
        self._stamp, self._request = Stamp(self._stamp.launch, self._stamp.round + 1), None
        self._pump.start(self._follow(self._stamp))
        self._run(self._may_start)
        return self._request and self._request.message

    def reply(self, messages: Sequence[Message]) -> None:
        """One for each of `shards`."""
        self._membership.leaf.stream.put(*[pack(Kind.REPLY, self._stamp, x) for x in messages])
        self._run()

    def begin(self, denominator: float) -> None:
        """The sum of these reaches the driver ahead of the gradient."""
        self.waited = 0.0
        self._denominators.append(denominator)
        if self._accumulator.at_last:
            sums, self._denominators = self._accumulator.sums_of(self._denominators), []
            self._put_head(self._membership.leaf, sums)
            self._unsent = self._slices[self.overlaps][::-1]

    def gate(self, needed: int, finished: int) -> None:
        """Wait for the first `needed` dense weights. From `finished` on, the gradient is final and
        the weights are not read again. Both are places in the gradient."""
        began = time.perf_counter()
        self._release(finished)
        if self._arrived < needed or self._inlets or self._membership.leaf.stream.backlog:
            self._run(lambda: self._arrived >= needed)
        self.waited += time.perf_counter() - began

    def add(self, total: Total) -> None:
        """After the last shard, this waits until the worker's part in the round is over."""
        with np.errstate(over="ignore", invalid="ignore"):
            if not self._accumulator.at_last:
                return self._accumulator.keep(total)
            self._release(0)
            self._put_totals(self._membership.leaf, self._accumulator.finish(total))
        return self._run()

    def _connect(self) -> None:
        membership, invitation = self._membership, self._invitation
        try:
            self._inlets: list[Inlet] = membership.connect()
        except Broken as error:
            raise membership.lost(error) from error
        self._feed = next(each.stream for each in membership.outlets if each.edge.feeds)
        self._fed: list[Stream] = [each.stream for each in self._inlets if each.edge.feeds]
        streams = [*(each.stream for each in membership.outlets), *self._fed]
        self._pump = Pump(streams, invitation.timeout, membership.heartbeat.check, EAGER_SECONDS)
        self._take(invitation.runs)

    def _take(self, runs: Sequence[range]) -> None:
        invitation, slots = self._invitation, self._membership.leaf.slots
        self.shards = runs[self._rank]
        self._accumulator = Accumulator(slots, invitation.shards, self.shards, self._rank)
        if self._inlets:
            self._junction = Junction(invitation, self._inlets, runs)

    def _run(self, enough: Callable[[], bool] | None = None) -> None:
        try:
            with np.errstate(over="ignore", invalid="ignore"):  # the loop reports a diverging run
                self._pump.run(enough)
        except Broken as error:
            raise self._membership.lost(error) from error

    def _may_start(self) -> bool:
        """Work that passes no gate must not hold up the workers below."""
        if not self._request or self.overlaps:
            return bool(self._request)
        return self._arrived == self._size and not any(each.backlog for each in self._fed)

    def _follow(self, stamp: Stamp) -> Reading[None]:
        """Read all that comes down in one round, and pass it on."""
        while True:
            frame = yield from read_frame(self._feed, stamp, Kind.REQUEST, Kind.FINISH, Kind.DEAL)
            self._pass_on(frame.packed)
            if frame.kind != Kind.DEAL:
                break
            self._take(self._runs_in(frame))
        if frame.kind == Kind.FINISH:
            return
        self.summing, self.overlaps = (
            bool(frame.flags & Flag.SUMMING),
            bool(frame.flags & Flag.FINE),
        )
        if outlet := self._membership.junction:
            self._pump.start(self._relay(stamp, outlet))
        flags, compressed = 0 if self.shared else frame.flags, self._invitation.compressed
        for flag, places in self._others.items():
            for _, place in places if flags & flag else ():
                self._pass_on((yield from read_values(self._feed, self.weights[place], False)))
        self._request, self._arrived = frame, 0 if flags & Flag.DENSE else self._size
        parts = self._slices[self.overlaps]
        for each in parts[::-1] * bool(flags & Flag.DENSE) + parts * bool(flags & Flag.STREAMING):
            self._pass_on((yield from read_values(self._feed, self.weights[each.copy], compressed)))
            self._arrived = max(self._arrived, each.gradient.stop)

    def _pass_on(self, data: bytearray | Array) -> None:
        for stream in self._fed:
            stream.put(data)
            stream.flush()

    def _runs_in(self, frame: Frame) -> list[range]:
        runs = [range(*pair) for pair in pairwise([0, *frame.integers("stops")])]
        to = self._invitation
        if len(runs) != to.workers or not all(runs) or runs[-1].stop != to.shards:
            raise bad_frame("a run of shards for each worker", f"{runs!r:.200}", frame.peer)
        return runs

    def _relay(self, stamp: Stamp, outlet: Outlet) -> Reading[None]:
        """The work of this worker's junction in one round."""
        junction = self._junction
        if not self.summing:
            outlet.stream.put(*[frame.packed for frame in (yield from junction.replies(stamp))])
            return
        self._put_head(outlet, (yield from junction.denominators(stamp)))
        slots = [outlet.slots[number] for number in slots_of(junction.subtrees)]
        for each in self._slices[self.overlaps]:
            outs = [slot[each.gradient] for slot in slots]
            yield from junction.add(each.gradient, outs)
            outlet.put_slice(outs)
            outlet.stream.flush()
        self._put_totals(outlet, (yield from junction.totals(stamp)))

    def _release(self, finished: int) -> None:
        unsent, leaf = self._unsent, self._membership.leaf
        while unsent and unsent[-1].gradient.start >= finished:
            with np.errstate(over="ignore", invalid="ignore"):
                leaf.put_slice(self._accumulator.finish_slice(unsent.pop().gradient))

    def _put_head(self, outlet: Outlet, denominators: list[float]) -> None:
        outlet.stream.put(pack(Kind.SUM, self._stamp), np.array(denominators, np.float64))

    def _put_totals(self, outlet: Outlet, totals: list[Total]) -> None:
        outlet.stream.put(pack(Kind.TOTALS, self._stamp))
        for total in totals:
            put_total(outlet.stream, total, self._invitation)
