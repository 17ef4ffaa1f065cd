"""The driver's record of one launch: who has joined, and the first thing that went wrong.

Each worker makes two connections. The first claims its rank and then carries heartbeats, on the
thread that greeted it. The second carries the rounds, on the thread that trains.
"""

import threading
from dataclasses import dataclass

from sparkdl.exchange import memory
from sparkdl.exchange.buffers import Array, views
from sparkdl.exchange.connection import Connection
from sparkdl.exchange.errors import Broken, WorkerFailed, WorkerLost
from sparkdl.exchange.frames import Frame, Kind, Stamp, expect, tell
from sparkdl.exchange.invitation import Invitation


@dataclass
class Member:
    """A worker that has joined."""

    data: Connection
    shared: list[Array] | None  # its gradient's dense segments, if it shares memory
    listener: tuple[str, int]  # where it listens for the previous worker of a ring
    passed_on: int = 0  # the bytes that it has sent to the next worker, at its last heartbeat


class Rendezvous:
    def __init__(self, invitation: Invitation) -> None:
        self.invitation = invitation
        self.members: dict[int, Member] = {}
        self.fault: WorkerLost | WorkerFailed | None = None
        self._stamp = Stamp(invitation.launch)
        self._heartbeats: dict[int, Connection] = {}
        self._changed = threading.Condition()
        self._closed = False

    def welcome(self, connection: Connection) -> bool:
        """Serve a caller that has proved the secret. True if its connection is now a member's."""
        try:
            hello = expect(connection, self._stamp, Kind.HELLO)
        except Broken:
            tell(connection, Kind.ANSWER, Stamp(0), refusal="its launch is over", taken=False)
            raise
        rank = connection.peer = hello.field("rank", int)
        is_heartbeat = hello.field("heartbeat", bool)
        member = None if is_heartbeat else self._member(connection, hello)
        with self._changed:
            taken = self._is_taken(rank, is_heartbeat)
            refusal = f"rank {rank} is taken" if taken else self._refusal(rank, is_heartbeat)
            shared = member is not None and member.shared is not None
            tell(connection, Kind.ANSWER, Stamp(0), refusal=refusal, taken=taken, shared=shared)
            if refusal:
                return False
            if member:
                self.members[rank] = member
                self._changed.notify_all()
                return True
            self._heartbeats[rank] = connection
        self._echo(connection, rank)
        return False

    def joined(self) -> set[int]:
        with self._changed:
            return set(self.members)

    def wait(self, seconds: float) -> bool:
        """Whether all have joined, after waiting for that."""
        with self._changed:
            return self._changed.wait_for(
                lambda: len(self.members) == self.invitation.workers, seconds
            )

    def blame(self, fault: WorkerLost | WorkerFailed) -> WorkerLost | WorkerFailed:
        """Record a fault and return the launch's first, of which the others are consequences."""
        with self._changed:
            self.fault = self.fault or fault
            return self.fault

    def lose(self, rank: int | None, cause: object) -> WorkerLost | WorkerFailed:
        return self.blame(WorkerLost(f"worker {rank} was lost: {cause}", rank))

    def close(self) -> None:
        self.blame(WorkerLost("the launch is over"))
        with self._changed:
            self._closed = True
            while self.members:
                self.members.popitem()[1].data.close()
            for heartbeat in self._heartbeats.values():
                heartbeat.interrupt()

    def _is_taken(self, rank: int, is_heartbeat: bool) -> bool:
        held = rank in self.members or (is_heartbeat and rank in self._heartbeats)
        return held and not self._closed

    def _refusal(self, rank: int, is_heartbeat: bool) -> str:
        if self._closed:
            return "its launch is over"
        if rank not in range(self.invitation.workers):
            return f"there is no rank {rank}"
        return "" if is_heartbeat or rank in self._heartbeats else f"rank {rank} has no heartbeat"

    def _member(self, connection: Connection, hello: Frame) -> Member:
        buffers, shared = self.invitation.buffers, None
        if self.invitation.shared_weights and "name" in hello.message.note:
            address = memory.Address(
                hello.field("process", int),
                hello.field("descriptor", int),
                hello.field("name", str),
            )
            gradient = memory.attach(address, buffers.changing, buffers.dtype)
            shared = None if gradient is None else views(gradient, buffers.dense_gradient())
        return Member(connection, shared, (hello.field("host", str), hello.field("port", int)))

    def _echo(self, heartbeat: Connection, rank: int) -> None:
        """Answer heartbeats until they stop. Both ends say how much data they have sent."""
        try:
            while True:
                frame = expect(heartbeat, self._stamp, Kind.HEARTBEAT, Kind.FAILED, Kind.LOST)
                self._hear(frame, rank)
                member, previous = self.members.get(rank), self.members.get(rank - 1)
                sent, passed_on = (
                    member.data.sent if member else 0,
                    previous.passed_on if previous else 0,
                )
                tell(heartbeat, Kind.HEARTBEAT, self._stamp, sent=sent, passed_on=passed_on)
        except Broken as error:
            self.lose(rank, error)

    def _hear(self, frame: Frame, rank: int) -> None:
        if frame.kind == Kind.FAILED:
            self.blame(WorkerFailed(rank, frame.field("kind", str), frame.field("text", str)))
        elif frame.kind == Kind.LOST:
            self.lose(frame.field("rank", int), frame.field("cause", str))
        elif member := self.members.get(rank):
            member.data.promised = frame.field("sent", int)
            member.passed_on = frame.field("passed_on", int)
