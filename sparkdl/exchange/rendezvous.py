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
class Seat:
    """A worker that has joined."""

    data: Connection
    shared: list[Array] | None  # its gradient's dense segments, if it shares memory
    gate: tuple[str, int]  # where it listens for the previous worker of a ring
    passed_on: int = 0  # the bytes that it has sent to the next worker, at its last heartbeat


class Roster:
    def __init__(self, invitation: Invitation) -> None:
        self.invitation = invitation
        self.seats: dict[int, Seat] = {}
        self.fault: WorkerLost | WorkerFailed | None = None
        self._stamp = Stamp(invitation.launch)
        self._pulses: dict[int, Connection] = {}
        self._changed = threading.Condition()
        self._closed = False

    def welcome(self, connection: Connection) -> bool:
        """Serve a caller that has proved the secret. True if its connection now has a seat."""
        try:
            hello = expect(connection, self._stamp, Kind.HELLO)
        except Broken:
            tell(connection, Kind.ANSWER, Stamp(0), refusal="its launch is over")
            raise
        rank = connection.peer = hello.field("rank", int)
        is_pulse = hello.field("pulse", bool)
        seat = None if is_pulse else self._seat(connection, hello)
        with self._changed:
            refusal = self._refusal(rank, is_pulse)
            shared = seat is not None and seat.shared is not None
            tell(connection, Kind.ANSWER, Stamp(0), refusal=refusal, shared=shared)
            if refusal:
                return False
            if seat:
                self.seats[rank] = seat
                self._changed.notify_all()
                return True
            self._pulses[rank] = connection
        self._echo(connection, rank)
        return False

    def joined(self) -> set[int]:
        with self._changed:
            return set(self.seats)

    def wait(self, seconds: float) -> bool:
        """Whether all have joined, after waiting for that."""
        with self._changed:
            return self._changed.wait_for(
                lambda: len(self.seats) == self.invitation.workers, seconds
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
            while self.seats:
                self.seats.popitem()[1].data.close()
            for pulse in self._pulses.values():
                pulse.interrupt()

    def _refusal(self, rank: int, is_pulse: bool) -> str:
        if self._closed:
            return "its launch is over"
        if rank not in range(self.invitation.workers):
            return f"there is no rank {rank}"
        if rank in self.seats or (is_pulse and rank in self._pulses):
            return f"rank {rank} is taken"
        return "" if is_pulse or rank in self._pulses else f"rank {rank} has no heartbeat"

    def _seat(self, connection: Connection, hello: Frame) -> Seat:
        buffers, shared = self.invitation.buffers, None
        if self.invitation.shared_weights and "name" in hello.message.note:
            address = memory.Address(
                hello.field("process", int),
                hello.field("descriptor", int),
                hello.field("name", str),
            )
            gradient = memory.attach(address, buffers.changing, buffers.dtype)
            shared = None if gradient is None else views(gradient, buffers.dense_gradient())
        return Seat(connection, shared, (hello.field("host", str), hello.field("port", int)))

    def _echo(self, pulse: Connection, rank: int) -> None:
        """Answer heartbeats until they stop. Both ends say how much data they have sent."""
        try:
            while True:
                frame = expect(pulse, self._stamp, Kind.PULSE, Kind.FAILED, Kind.LOST)
                self._hear(frame, rank)
                seat, previous = self.seats.get(rank), self.seats.get(rank - 1)
                sent, passed_on = (
                    seat.data.sent if seat else 0,
                    previous.passed_on if previous else 0,
                )
                tell(pulse, Kind.PULSE, self._stamp, sent=sent, passed_on=passed_on)
        except Broken as error:
            self.lose(rank, error)

    def _hear(self, frame: Frame, rank: int) -> None:
        if frame.kind == Kind.FAILED:
            self.blame(WorkerFailed(rank, frame.field("kind", str), frame.field("text", str)))
        elif frame.kind == Kind.LOST:
            self.lose(frame.field("rank", int), frame.field("cause", str))
        elif seat := self.seats.get(rank):
            seat.data.promised = frame.field("sent", int)
            seat.passed_on = frame.field("passed_on", int)
