"""The driver's record of one launch: who has joined, and the first thing that went wrong.

A worker's control connection claims its rank, and is then served on the thread that greeted it.
Its edges carry the rounds, on the thread that trains.
"""

import contextlib
import threading

from sparkdl.exchange.buffers import Array
from sparkdl.exchange.compression import encoded
from sparkdl.exchange.connection import Connection
from sparkdl.exchange.edges import OVER, Inlet, Inlets, answer_hello, hear_hello
from sparkdl.exchange.errors import Broken, WorkerFailed, WorkerLost
from sparkdl.exchange.frames import Frame, Kind, Stamp, bad_frame, expect, pack, tell
from sparkdl.exchange.invitation import Invitation
from sparkdl.exchange.rows import check_indices

_QUESTIONS = (Kind.HEARTBEAT, Kind.FAILED, Kind.LOST, Kind.LOCATE, Kind.FETCH)


class Rendezvous:
    """Workers fetch rows from `weights`, which therefore change only between rounds."""

    def __init__(self, invitation: Invitation, weights: Array) -> None:
        self.invitation, self._weights = invitation, weights
        self.fault: WorkerLost | WorkerFailed | None = None
        self.edge_failed = False  # whether that is a worker's report of a connection
        self.standbys: set[Connection] = set()
        self._stamp = Stamp(invitation.launch)
        self._inlets = Inlets(invitation, None)
        self._controls: dict[int, Connection] = {}
        self._listeners: dict[int, tuple[str, int]] = {}
        self._sent = [0] * 2 * len(invitation.edges())  # by each end, at its last heartbeat
        self._changed = threading.Condition()
        self._closed = False

    def welcome(self, connection: Connection) -> bool:
        """Serve a caller that has proved the secret. True if its connection is now an inlet's."""
        hello = hear_hello(connection, self.invitation)
        if "edge" in hello.message.note:
            return self._inlets.welcome(connection, hello)
        if "standby" in hello.message.note:
            self._serve_standby(connection)
        elif (rank := self._claim(connection, hello)) is not None:
            try:
                while True:
                    self._answer(connection, expect(connection, self._stamp, *_QUESTIONS), rank)
            except Broken as error:
                self.lose(rank, error)
        return False

    def joined(self) -> set[int]:
        with self._changed:
            return set(self._controls)

    def wait(self, seconds: float) -> list[Inlet] | None:
        """The driver's inlets, if all have joined after waiting for that."""
        with self._changed:
            workers = self.invitation.workers
            whole = self._changed.wait_for(lambda: len(self._controls) == workers, seconds)
        return self._inlets.wait(seconds) if whole else None

    def blame(self, fault: WorkerLost | WorkerFailed) -> WorkerLost | WorkerFailed:
        """Record a fault and return the launch's first, of which the others are consequences."""
        with self._changed:
            self.fault = self.fault or fault
            return self.fault

    def lose(self, rank: int | None, cause: object) -> WorkerLost | WorkerFailed:
        return self.blame(WorkerLost(f"worker {rank} was lost: {cause}", rank))

    def close(self) -> None:
        self.blame(WorkerLost("the launch is over"))
        self._inlets.close()
        with self._changed:
            self._closed = True
            for connection in (*self._controls.values(), *self.standbys):
                connection.interrupt()

    def _claim(self, connection: Connection, hello: Frame) -> int | None:
        rank = connection.peer = hello.field("rank", int)
        listener = hello.field("host", str), hello.field("port", int)
        with self._changed:
            if self._closed:
                answer_hello(connection, OVER)
            elif rank in self._controls:
                answer_hello(connection, f"rank {rank} is taken", taken=True)
            elif rank not in range(self.invitation.workers):
                answer_hello(connection, f"there is no rank {rank}")
            else:
                answer_hello(connection, "")
                self._controls[rank], self._listeners[rank] = connection, listener
                self._changed.notify_all()
                return rank
        return None

    def _serve_standby(self, connection: Connection) -> None:
        """It holds nothing, so its loss is no fault."""
        with self._changed:
            answer_hello(connection, OVER if self._closed else "")
            if self._closed:
                return
            self.standbys.add(connection)
        with contextlib.suppress(Broken):
            while expect(connection, self._stamp, Kind.HEARTBEAT):
                tell(connection, Kind.ECHO, self._stamp)
        with self._changed:
            self.standbys.remove(connection)

    def _answer(self, connection: Connection, frame: Frame, rank: int) -> None:
        note: dict[str, object] = {}
        if frame.kind == Kind.FETCH:
            return self._send_rows(connection, frame)
        if frame.kind == Kind.FAILED:
            self.blame(WorkerFailed(rank, frame.field("kind", str), frame.field("text", str)))
        elif frame.kind == Kind.LOST:
            if not self.fault:
                self.edge_failed = True
            self.lose(frame.field("rank", int), frame.field("cause", str))
        elif frame.kind == Kind.LOCATE:
            note["host"], note["port"] = self._listeners.get(frame.field("rank", int), ("", 0))
        else:
            said = zip(frame.integers("ends"), frame.integers("sent"), strict=False)
            note["sent"] = [self._sent_towards(end, sent, rank) for end, sent in said]
        return tell(connection, Kind.ECHO, self._stamp, **note)

    def _sent_towards(self, end: int, sent: int, rank: int) -> int:
        """Note what one end of an edge has sent, and return what the other has."""
        if end not in range(len(self._sent)):
            raise bad_frame("an end of an edge", end, rank)
        if inlet := self._inlets.arrived.get(end // 2):
            inlet.stream.promised = sent
            return inlet.stream.sent
        self._sent[end] = sent
        return self._sent[end ^ 1]

    def _send_rows(self, connection: Connection, frame: Frame) -> None:
        tables, asked = self.invitation.buffers.fetched, frame.message.arrays.values()
        names = frame.field("tables", list)
        if len(names) != len(asked) or not all(type(x) is str and x in tables for x in names):
            raise bad_frame("a table for each array of indices", f"{names!r:.200}", frame.peer)
        wanted = [(tables[name], indices) for name, indices in zip(names, asked, strict=True)]
        for table, indices in wanted:
            check_indices(indices, table, frame.peer)
        connection.send(pack(Kind.ECHO, self._stamp))
        for table, indices in wanted:
            rows = table.within(self._weights).take(indices, axis=0)
            connection.send(encoded(rows, self.invitation.compressed))
