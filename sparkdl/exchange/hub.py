"""The driver's end of the channel."""

import contextlib
import dataclasses
import ipaddress
import itertools
import reprlib
import time
from collections.abc import Callable, Sequence

from sparkdl import _checks
from sparkdl._memory import aligned_zeros
from sparkdl.exchange import memory
from sparkdl.exchange.buffers import Array, Buffers
from sparkdl.exchange.connection import TICK, Connection
from sparkdl.exchange.credentials import Credentials
from sparkdl.exchange.errors import Broken, WorkerLost
from sparkdl.exchange.frames import SUMMING, WITH_WEIGHTS, Kind, Stamp, expect, pack
from sparkdl.exchange.invitation import Invitation
from sparkdl.exchange.listener import Listener
from sparkdl.exchange.message import Message
from sparkdl.exchange.rendezvous import Member, Rendezvous
from sparkdl.exchange.ring import ring_pays
from sparkdl.exchange.rows import SparseRows
from sparkdl.exchange.sums import GradientSum
from sparkdl.exchange.weights import WeightSource


class Hub:
    """Lives for one fit, over any number of launches, and is used from one thread.

    It listens on `bind` and tells the workers to call `host`. `weights` and `gradient` are the
    same arrays for good. After a summing round the dense segments of `gradient`, and `rows` for
    the tables, hold the sum in rank order. The counters cover the rounds, without heartbeats.
    """

    def __init__(
        self,
        buffers: Buffers,
        workers: int,
        *,
        host: str,
        bind: str,
        ports: Sequence[int] = (0,),
        tls: bool,
        timeout: float,
        shared_memory: bool,
        aggregation: str,
    ) -> None:
        workers = _checks.integer("workers", workers)
        timeout = _checks.number(
            "timeout", timeout, above=0, maximum=_checks.LARGEST_INTEGER // 1000
        )
        ports = tuple(_checks.integer("port", port, 0, 65535) for port in ports)
        if _checks.choice("aggregation", aggregation, ("auto", "direct", "sharded")) == "auto":
            # One machine has no network card to spare, and a firewall's few ports hold no ring.
            possible = not _is_loopback(host) and (0 in ports or len(ports) > workers)
            aggregation = "sharded" if possible and ring_pays(buffers, workers) else "direct"
        self.aggregation = aggregation
        sharded = aggregation == "sharded"

        shares = shared_memory and not sharded
        self._region = memory.share(buffers.size, buffers.dtype) if shares else None
        self.weights: Array = (
            self._region.array if self._region else aligned_zeros(buffers.size, buffers.dtype)
        )
        self.gradient: Array = aligned_zeros(buffers.changing, buffers.dtype)
        self.rows: dict[int, SparseRows] = {}
        self.bytes_sent = self.bytes_received = self.messages = 0
        self._source = WeightSource(buffers, self.weights)
        self._total = GradientSum(buffers, self.gradient)
        self._members: list[Member] = []  # in rank order, while the launch can take a round
        self._takers: list[Member] = []  # those to whom the driver itself sends the weights
        self._round = 0

        credentials = Credentials.make(tls)
        address = self._region.address if self._region else None
        self._rendezvous = Rendezvous(
            Invitation(0, workers, buffers, host, 0, timeout, credentials, address, sharded, ports)
        )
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

    def launch(self) -> Invitation:
        """Drop all links and invite new ones. Nothing of an earlier launch is accepted again."""
        self._drop_links()
        last = self._rendezvous.invitation
        self._rendezvous = Rendezvous(
            dataclasses.replace(last, launch=last.launch + 1, port=self._listener.port)
        )
        self._round = 0
        self._source.touch_all()
        return self._rendezvous.invitation

    def admit(self, check: Callable[[], None], patience: float) -> None:
        """Wait for every rank. This wait and the launch's later ones call `check` ten times a
        second, and end with whatever it raises."""
        rendezvous, invitation = self._rendezvous, self._rendezvous.invitation

        def tick() -> None:
            if rendezvous.fault:
                raise rendezvous.fault
            check()

        deadline = time.monotonic() + patience
        while not rendezvous.wait(TICK):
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
        self._members = [rendezvous.members[rank] for rank in range(invitation.workers)]
        for member in self._members:
            member.data.watch(tick)
        heads = self._members[:1] if invitation.sharded else self._members
        self._takers = [member for member in heads if member.shared is None]

    def joined(self) -> set[int]:
        return self._rendezvous.joined()

    @property
    def sends_weights(self) -> bool:
        """Whether any worker keeps a copy of the weights, and does not share the driver's."""
        return bool(self._takers)

    def send_only(self, rows: dict[int, Array]) -> None:
        """The next weights need hold no other rows of the tables that are updated whole. The keys
        are segments. Indices may repeat, and those outside their table are passed over."""
        self._source.choose(rows)

    def round(self, request: Message, *, weights: bool, summing: bool) -> list[Message]:
        """Send `request` to all, after the weights if asked. Returns the replies in rank order.

        A round that raises leaves `weights` as they were, and ends the launch.
        """
        if self._rendezvous.fault:
            raise self._rendezvous.fault
        if not self._members:
            raise RuntimeError("a round needs a launch that was admitted and never interrupted")
        stamp = Stamp(self._rendezvous.invitation.launch, self._round + 1)
        frame = pack(Kind.REQUEST, stamp, request, WITH_WEIGHTS * weights | SUMMING * summing)
        self._round = stamp.round
        members, self._members = self._members, []  # left empty if the round stops in mid-frame
        try:
            if stamp.round == 1 and self._rendezvous.invitation.sharded:
                self._introduce(members, stamp)
            self._scatter(members, stamp, frame, weights)
            replies = self._gather(members, stamp, summing)
        except Broken as error:
            raise self._rendezvous.lose(error.peer, error) from None
        self._members = members
        return replies

    def finish(self) -> None:
        """Tell the workers to leave. After a failed round they lose the driver instead."""
        frame = pack(Kind.FINISH, Stamp(self._rendezvous.invitation.launch, self._round + 1))
        for member in self._members:
            with contextlib.suppress(Broken):
                member.data.limit(self._rendezvous.invitation.timeout)
                member.data.send(frame)
        self._drop_links()

    def _welcome(self, connection: Connection) -> bool:
        return self._rendezvous.welcome(connection)

    def _drop_links(self) -> None:
        self._members, self._takers = [], []
        self._rendezvous.close()

    def _introduce(self, members: list[Member], stamp: Stamp) -> None:
        for member, following in itertools.pairwise(members):
            host, port = following.listener
            self._send(member, pack(Kind.NEIGHBOUR, stamp, Message({"host": host, "port": port})))

    def _scatter(self, members: list[Member], stamp: Stamp, request: bytes, weights: bool) -> None:
        for member in members:
            self._send(member, request)
        if weights and self._takers:
            update = self._source.take(stamp)
            for member in self._takers:
                self._send(member, *update)

    def _gather(self, members: list[Member], stamp: Stamp, summing: bool) -> list[Message]:
        replies = []
        sharded = self._rendezvous.invitation.sharded
        self._total.start()
        for member in members:
            before = member.data.received
            replies.append(expect(member.data, stamp, Kind.REPLY).message)
            if summing and (member is members[-1] or not sharded):
                self._total.add(stamp, member.data, member.shared)
                self.messages += 1
            self.bytes_received += member.data.received - before
        self.messages += len(members)
        if summing:
            self.rows = self._total.finish()
            if self._takers:
                self._source.touch(self.rows)
        return replies

    def _send(self, member: Member, *frame: bytes | Array) -> None:
        before = member.data.sent
        member.data.send(*frame)
        self.bytes_sent += member.data.sent - before
        self.messages += 1


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
