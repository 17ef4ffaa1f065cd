"""The driver's end of the channel."""

import contextlib
import dataclasses
import ipaddress
import reprlib
import time
from collections.abc import Callable, Sequence
from typing import Protocol, TypeVar

import numpy as np

from sparkdl import _checks
from sparkdl._memory import aligned_zeros
from sparkdl.exchange import memory
from sparkdl.exchange.buffers import Array, Buffers
from sparkdl.exchange.compression import encoded
from sparkdl.exchange.connection import TICK, Connection
from sparkdl.exchange.credentials import Credentials
from sparkdl.exchange.edges import Inlet
from sparkdl.exchange.errors import Broken, WorkerLost
from sparkdl.exchange.frames import Flag, Kind, Stamp, pack, put_frame
from sparkdl.exchange.invitation import Invitation
from sparkdl.exchange.junction import Junction
from sparkdl.exchange.listener import Listener
from sparkdl.exchange.message import Message
from sparkdl.exchange.overlap import OverlapTrial
from sparkdl.exchange.rendezvous import Rendezvous
from sparkdl.exchange.stream import Pump, Reading, Stream
from sparkdl.exchange.topology import tree_pays
from sparkdl.exchange.totals import Total
from sparkdl.exchange.tree import even_runs

T = TypeVar("T")


class EarlyUpdate(Protocol):
    """Turns slices of the sum into the next weights while later slices are on their way."""

    def begin(self, denominator: float) -> None: ...

    def advance(self, index: int) -> None:
        """Replace that one of the hub's `slices`, in its `gradient`, by the next weights."""


class Hub:
    """Lives for one fit, over any number of launches, and is used from one thread.

    It listens on `bind` and tells the workers to call `host`. `weights` and `gradient` are the
    same arrays for good. A round that raises leaves `weights` as they were, and ends the launch.
    """

    def __init__(
        self,
        buffers: Buffers,
        shards: int,
        *,
        host: str,
        bind: str,
        ports: Sequence[int] = (0,),
        tls: bool,
        timeout: float,
        shared_memory: bool,
        aggregation: str,
        compressed: bool = False,
    ) -> None:
        runs = even_runs(_checks.integer("shards", shards), 1)
        timeout = _checks.number(
            "timeout", timeout, above=0, maximum=_checks.LARGEST_INTEGER // 1000
        )
        ports = tuple(_checks.integer("port", port, 0, 65535) for port in ports)
        self._aggregation = _checks.choice(
            "aggregation", aggregation, ("auto", "direct", "sharded")
        )
        # Which values are rounded must not depend on where Spark happens to put the workers.
        shared_memory = shared_memory and not compressed
        shares = shared_memory and aggregation != "sharded"
        self._region = memory.share(buffers.size, buffers.dtype) if shares else None
        self.weights: Array = (
            self._region.array if self._region else aligned_zeros(buffers.size, buffers.dtype)
        )
        self.gradient: Array = aligned_zeros(buffers.changing, buffers.dtype)
        self._slices = {fine: buffers.slices(fine) for fine in (False, True)}
        self.slices = [each.driver for each in self._slices[True]]
        self._others = {x: buffers.others(x == Flag.FROZEN) for x in (Flag.FROZEN, Flag.STATE)}
        self._inlets: list[Inlet] = []
        self._fed: list[Stream] = []  # those down which requests go
        self._takers: list[Stream] = []  # and of these, those that need the weights too
        self._trial: OverlapTrial | None = None
        self._ready = self.overlaps = False
        self._stamp = Stamp(0, 1)  # of the next round

        credentials = Credentials.make(tls)
        terms = (host, 0, timeout, credentials, compressed, shared_memory, None, ports)
        self._rendezvous = Rendezvous(Invitation(0, runs, False, buffers, *terms), self.weights)
        self._rendezvous.close()  # nobody joins before the first launch
        self._listener = Listener(bind, ports, credentials, timeout, self._welcome)

    def __enter__(self) -> "Hub":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._drop_links()
        self._listener.close()
        if self._region:
            self._region.close()

    def launch(self, workers: int) -> Invitation:
        """Drop all links and invite new ones. Nothing of an earlier launch is accepted again."""
        last = self._rendezvous.invitation
        self.runs = even_runs(last.shards, _checks.integer("workers", workers, 1, last.shards))
        unconnected = last.tree and self._rendezvous.edge_failed and self._stamp.round == 1
        if unconnected and self._aggregation == "auto":
            self._aggregation = "direct"  # since the workers seem unable to reach each other
        self._drop_links()
        tree = self._takes_tree(workers)
        invitation = dataclasses.replace(
            last,
            launch=last.launch + 1,
            runs=self.runs,
            tree=tree,
            port=self._listener.port,
            shared_weights=self._region.address if self._region and not tree else None,
        )
        self._rendezvous = Rendezvous(invitation, self.weights)
        self._stamp = Stamp(invitation.launch, 1)
        self._lacking = Flag.FROZEN | Flag.STATE | Flag.DENSE
        return invitation

    def admit(self, check: Callable[[], None], patience: float) -> None:
        """Wait for every rank. This wait and the launch's later ones call `check` ten times a
        second, and end with whatever it raises."""
        rendezvous, invitation = self._rendezvous, self._rendezvous.invitation

        def tick() -> None:
            if rendezvous.fault:
                raise rendezvous.fault
            check()

        deadline = time.monotonic() + patience
        while (inlets := rendezvous.wait(TICK)) is None:
            tick()
            missing = sorted(set(range(invitation.workers)) - rendezvous.joined())
            if missing and time.monotonic() > deadline:
                raise WorkerLost(
                    f"{len(missing)} of {invitation.workers} workers never connected to "
                    f"{invitation.address} in {patience:g} s: ranks {reprlib.repr(missing)}",
                    missing[0],
                )
        if rendezvous.fault:
            raise rendezvous.fault
        self._inlets, self._fed = inlets, [each.stream for each in inlets]
        self._takers = [each.stream for each in inlets if invitation.tree or each.slots is None]
        self._trial = OverlapTrial() if self._takers and len(self.slices) > 1 else None
        self._junction = Junction(invitation, inlets, self.runs)
        self._pump, self._ready = Pump(self._fed, invitation.timeout, tick), True

    def joined(self) -> set[int]:
        return self._rendezvous.joined()

    @property
    def standbys(self) -> int:
        """How many tasks `stand_by` in this launch."""
        return len(self._rendezvous.standbys)

    def traffic(self) -> tuple[int, int, int]:
        """The bytes sent and received in this launch's rounds, and the frames both ways."""
        counts = [(each.sent, each.received, each.frames) for each in self._fed]
        sent, received, frames = map(sum, zip((0, 0, 0), *counts, strict=True))
        return sent, received, frames

    def deal(self, runs: Sequence[range]) -> None:
        """Give each worker another run of shards, from the next round on."""
        self.runs = tuple(runs)
        self._junction = Junction(self._rendezvous.invitation, self._inlets, runs)
        self._tell_all(pack(Kind.DEAL, self._stamp, Message({"stops": [x.stop for x in runs]})))

    def gather(self, request: Message, *, weights: bool) -> list[Message]:
        """Each shard's reply, in order. With `weights`, the workers get the latest first."""
        frames = self._round(request, weights, 0, lambda stamp: self._junction.replies(stamp))
        return [frame.message for frame in frames]

    def sum(self, request: Message, update: EarlyUpdate | None = None) -> Total:
        """Leaves the dense sum in `gradient`. If the round `overlaps`, which it does where that
        saves time, an `update` puts the next weights there instead.

        Those are then on the workers already, so they must be the driver's by the next round.
        """
        self.overlaps = self._trial is not None and self._trial.overlaps(time.perf_counter())
        update = update if self.overlaps else None
        flags = Flag.SUMMING | Flag.FINE * self.overlaps | Flag.STREAMING * bool(update)
        total = self._round(request, True, flags, lambda stamp: self._add_up(stamp, update))
        self._lacking = 0 if update else Flag.DENSE
        return total

    def finish(self) -> None:
        """Tell the workers to leave. After a failed round they lose the driver instead."""
        for stream in self._fed if self._ready else ():
            with contextlib.suppress(Broken):
                stream.put(pack(Kind.FINISH, self._stamp))
                stream.flush()
        self._drop_links()

    def _takes_tree(self, workers: int) -> bool:
        if self._aggregation != "auto":
            return self._aggregation == "sharded"
        to = self._rendezvous.invitation
        # One machine has no network card to spare, and a firewall's few ports hold no tree.
        possible = not _is_loopback(to.host) and (0 in to.ports or len(to.ports) > workers)
        return possible and tree_pays(to.buffers, workers)

    def _welcome(self, connection: Connection) -> bool:
        return self._rendezvous.welcome(connection)

    def _drop_links(self) -> None:
        self._ready, self._inlets, self._fed, self._takers = False, [], [], []
        self._rendezvous.close()

    def _round(
        self, request: Message, weights: bool, flags: int, read: Callable[[Stamp], Reading[T]]
    ) -> T:
        if self._rendezvous.fault:
            raise self._rendezvous.fault
        if not self._ready:
            raise RuntimeError("a round needs a launch that was admitted and never interrupted")
        stamp, results = self._stamp, []
        flags |= self._lacking | Flag.STATE if weights else 0
        frame = pack(Kind.REQUEST, stamp, request, flags)

        def whole() -> Reading[None]:
            self._tell_all(frame)
            if self._takers:
                self._send_weights(flags)
            for stream in self._fed:
                stream.flush()
            results.append((yield from read(stamp)))

        self._ready = False  # and so it stays if the round stops in mid-frame
        self._pump.start(whole())
        try:
            with np.errstate(over="ignore", invalid="ignore"):  # the loop reports a diverging run
                self._pump.run()
        except Broken as error:
            raise self._rendezvous.lose(error.peer, error) from None
        self._ready, self._stamp = True, Stamp(stamp.launch, stamp.round + 1)
        if weights:
            self._lacking = Flag.DENSE
        return results[0]

    def _tell_all(self, frame: bytes) -> None:
        for stream in self._fed:
            put_frame(stream, frame)

    def _send_weights(self, flags: int) -> None:
        """The dense ones go last, and in the order in which forward needs them."""
        for flag, places in self._others.items():
            for place, _ in places if flags & flag else ():
                for stream in self._takers:
                    stream.put(self.weights[place])
        for each in reversed(self._slices[bool(flags & Flag.FINE)]) if flags & Flag.DENSE else ():
            self._send_dense(self.weights[each.driver])

    def _send_dense(self, values: Array) -> None:
        values = encoded(values, self._rendezvous.invitation.compressed)
        for stream in self._takers:
            stream.put(values)
            stream.flush()

    def _add_up(self, stamp: Stamp, update: EarlyUpdate | None) -> Reading[Total]:
        junction = self._junction
        (denominator,) = yield from junction.denominators(stamp)
        if update:
            update.begin(denominator)
        for index, each in enumerate(self._slices[self.overlaps]):
            out = self.gradient[each.driver]
            yield from junction.add(each.gradient, [out])
            if update:
                update.advance(index)
                self._send_dense(out)
        (total,) = yield from junction.totals(stamp)
        return total


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
