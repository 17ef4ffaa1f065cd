"""A worker's control connection, which beats however long the worker computes or waits."""

import contextlib
import threading
from collections.abc import Callable, Sequence
from typing import Any

from sparkdl.exchange.buffers import Array
from sparkdl.exchange.connection import Connection
from sparkdl.exchange.errors import Broken
from sparkdl.exchange.frames import Frame, Kind, Stamp, expect, pack
from sparkdl.exchange.message import Message

_LONGEST_INTERVAL = 1.0  # seconds


class Heartbeat:
    """Calls `beat` from a thread of its own, until that raises Broken. Any thread may `ask`."""

    def __init__(
        self, connection: Connection, stamp: Stamp, timeout: float, beat: Callable[[], None]
    ) -> None:
        self._connection, self._stamp = connection, stamp
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._cause: str | None = None  # of the heartbeat's end
        interval = min(timeout / 8, _LONGEST_INTERVAL)
        self._thread = threading.Thread(
            target=self._keep_beating, args=(interval, beat), name="sparkdl-heartbeat", daemon=True
        )

    def start(self) -> None:
        self._thread.start()

    def check(self) -> None:
        if self._cause:
            raise Broken(self._cause)

    def ask(self, kind: Kind, message: Message, into: Sequence[Array] = ()) -> Frame:
        """The driver's echo. The raw arrays that follow it go `into` these."""
        packed = pack(kind, self._stamp, message)
        with self._lock:
            self.check()
            try:
                self._connection.send(packed)
                echo = expect(self._connection, self._stamp, Kind.ECHO)
                for array in into:
                    self._connection.fill(array)
            except Broken as error:
                self._cause = str(error)
                raise
        return echo

    def report(self, kind: Kind, /, **note: Any) -> None:
        """Tell the driver of a fault, if it still listens.

        This waits for the echo, so the driver has the cause before it sees any consequence.
        """
        with contextlib.suppress(Broken):
            self.ask(kind, Message(note))

    def close(self) -> None:
        self._closed.set()
        self._connection.interrupt()
        self._thread.join()
        self._connection.close()

    def _keep_beating(self, interval: float, beat: Callable[[], None]) -> None:
        try:
            while not self._closed.wait(interval):
                beat()
        except Broken as error:
            self._cause = str(error)
