"""A worker's end of the channel."""

import contextlib
from typing import Any

from sparkdl import _checks
from sparkdl._memory import aligned_zeros
from sparkdl.exchange import memory
from sparkdl.exchange.buffers import Array
from sparkdl.exchange.connection import Connection
from sparkdl.exchange.errors import Broken, DriverLost, RankTaken
from sparkdl.exchange.frames import SUMMING, WITH_WEIGHTS, Frame, Kind, Stamp, expect, pack, tell
from sparkdl.exchange.heartbeat import Heartbeat
from sparkdl.exchange.invitation import Invitation
from sparkdl.exchange.listener import dial
from sparkdl.exchange.message import Message
from sparkdl.exchange.ring import Neighbours
from sparkdl.exchange.rows import SparseRows, checked_rows
from sparkdl.exchange.sums import GradientSender
from sparkdl.exchange.weights import WeightCopy

EAGER_SECONDS = 0.005  # covers a small model's wait for the next step
LONGEST_TEXT = 40_000  # characters of a failure; JSON takes at most 12 bytes for one


class Link:
    """One rank of one launch. It is used from one thread, apart from `fail`.

    `weights` and `gradient` are the same arrays for good. Either may be shared with the driver, so
    use them only between a `receive` and its `reply`, and never write to `weights`.
    """

    weights: Array
    gradient: Array

    def __init__(self, invitation: Invitation, rank: int) -> None:
        self._invitation = invitation
        self._rank = _checks.integer("rank", rank, 0, invitation.workers - 1)
        self._stamp = Stamp(invitation.launch)
        self._summing = False
        with contextlib.ExitStack() as self._resources:
            try:
                self._join()
            except Broken as error:
                raise DriverLost(self._not_joined(error)) from error
            self._resources = self._resources.pop_all()
        self._copy = None if self._shared else WeightCopy(invitation.buffers, self.weights)
        self._sender = GradientSender(invitation.buffers, self.gradient)

    def __enter__(self) -> "Link":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._resources.close()

    def receive(self) -> Message | None:
        """The next request, with `weights` up to date if the driver said so. None means leave."""
        stamp = self._stamp = Stamp(self._stamp.launch, self._stamp.round + 1)
        ring = self._ring
        try:
            frame = expect(self._data, stamp, Kind.REQUEST, Kind.FINISH, Kind.NEIGHBOUR)
            if frame.kind == Kind.NEIGHBOUR:
                ring.call_following(frame)
                frame = expect(self._data, stamp, Kind.REQUEST)
            if frame.kind == Kind.FINISH:
                return None
            ring.await_previous()
            if frame.flags & WITH_WEIGHTS and self._copy:
                self._copy.update(stamp, ring.previous or self._data, ring.following)
        except Broken as error:
            raise self._lost(error) from error
        self._summing = bool(frame.flags & SUMMING)
        return frame.message

    def reply(
        self, message: Message, *, gradient: bool = False, rows: dict[int, SparseRows] | None = None
    ) -> None:
        """Answer the request. In a summing round, `gradient` adds `self.gradient` and `rows`.

        This may wait for the lower ranks to reply, so hold no lock that they need.
        """
        stamp, ring = self._stamp, self._ring
        frame = pack(Kind.REPLY, stamp, message)
        mine = checked_rows(rows or {}, self._invitation.buffers) if gradient else None
        try:
            if not self._summing:
                self._data.send(frame)
            elif self._invitation.sharded:
                self._data.send(frame)
                self._sender.relay(stamp, mine, ring.previous, ring.following or self._data)
            else:
                self._data.send(frame, *self._sender.frame(stamp, mine, self._shared))
        except Broken as error:
            raise self._lost(error) from error

    def fail(self, kind: str, text: str) -> None:
        """Make the driver's current or next wait raise WorkerFailed. This itself never raises."""
        self._heartbeat.report(Kind.FAILED, kind=_shorten(kind), text=_shorten(text))

    def _join(self) -> None:
        invitation, closing = self._invitation, self._resources.callback
        heartbeat = self._dial()
        self._greet(heartbeat, heartbeat=True)
        data = self._data = self._dial()
        self._ring = Neighbours(invitation, self._rank, data.local_host, self._tick)
        closing(self._ring.close)
        self._heartbeat = Heartbeat(
            heartbeat, self._stamp, invitation.timeout, self._say, self._hear
        )
        closing(self._heartbeat.close)
        self._register()
        data.watch(self._tick)
        data.eager_seconds = EAGER_SECONDS

    def _register(self) -> None:
        """Offer to share memory, which holds if each end can map the other's array."""
        address, buffers = self._invitation.shared_weights, self._invitation.buffers
        weights = memory.attach(address, buffers.size, buffers.dtype) if address else None
        region = None if weights is None else memory.share(buffers.changing, buffers.dtype)
        if region:
            self._resources.callback(region.close)
        offer = region.address._asdict() if region else {}
        listener = {"host": self._data.local_host, "port": self._ring.port}
        self._shared = self._greet(self._data, heartbeat=False, **listener, **offer).field(
            "shared", bool
        )
        if self._shared and region and weights is not None:
            self.weights, self.gradient = weights, region.array
        else:
            self.weights = aligned_zeros(buffers.size, buffers.dtype)
            self.gradient = aligned_zeros(buffers.changing, buffers.dtype)

    def _dial(self) -> Connection:
        to = self._invitation
        connection = dial(to.host, to.port, to.credentials, to.timeout)
        self._resources.callback(connection.close)
        return connection

    def _greet(self, connection: Connection, **note: Any) -> Frame:
        tell(connection, Kind.HELLO, self._stamp, rank=self._rank, **note)
        answer = expect(connection, Stamp(0), Kind.ANSWER)  # the driver's launch may be another
        if refusal := answer.field("refusal", str):
            if answer.field("taken", bool):
                raise RankTaken(self._not_joined(refusal))
            raise Broken(refusal)
        return answer

    def _not_joined(self, cause: object) -> str:
        address = self._invitation.address
        return f"worker {self._rank} could not join the driver at {address}: {cause}"

    def _tick(self) -> None:
        self._heartbeat.check()

    def _say(self) -> dict[str, int]:
        following = self._ring.following
        return {"sent": self._data.sent, "passed_on": following.sent if following else 0}

    def _hear(self, echo: Frame) -> None:
        self._data.promised = echo.field("sent", int)
        if self._ring.previous:
            self._ring.previous.promised = echo.field("passed_on", int)

    def _lost(self, error: Broken) -> DriverLost:
        whom = f"the driver at {self._invitation.address}"
        if error.peer is not None:
            whom = f"its neighbour, worker {error.peer}"
        text = f"worker {self._rank} lost {whom}: {error}"
        self._heartbeat.report(
            Kind.LOST, rank=self._rank if error.peer is None else error.peer, cause=text
        )
        return DriverLost(text)


def _shorten(text: str) -> str:
    """Keep both ends of a long text, since a traceback says most at its end."""
    if len(text) <= LONGEST_TEXT:
        return text
    return f"{text[: LONGEST_TEXT // 2]}\n[...]\n{text[-LONGEST_TEXT // 2 :]}"
