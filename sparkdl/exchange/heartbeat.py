"""A worker's heartbeat, which goes on however long the worker computes or waits."""

import contextlib
import threading
from collections.abc import Callable
from typing import Any

from sparkdl.exchange.connection import Connection
from sparkdl.exchange.errors import Broken
from sparkdl.exchange.frames import Frame, Kind, Stamp, expect, tell

_LONGEST_INTERVAL = 1.0  # seconds


class Heartbeat:
    """Sends what `say` returns from a thread of its own, and hands the driver's echo to `hear`."""

    def __init__(
        self,
        connection: Connection,
        stamp: Stamp,
        timeout: float,
        say: Callable[[], dict[str, int]],
        hear: Callable[[Frame], None],
    ) -> None:
        self._connection, self._stamp = connection, stamp
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._cause: str | None = None  # of the heartbeat's end
        interval = min(timeout / 8, _LONGEST_INTERVAL)
        self._thread = threading.Thread(
            target=self._beat, args=(interval, say, hear), name="sparkdl-heartbeat", daemon=True
        )
        self._thread.start()

    def check(self) -> None:
        if self._cause:
            raise Broken(self._cause)

    def report(self, kind: Kind, /, **note: Any) -> None:
        """Tell the driver of a fault, if it still listens.

        This waits for the echo, so the driver has the cause before it sees any consequence.
        """
        with contextlib.suppress(Broken):
            self._ask(kind, note)

    def close(self) -> None:
        self._closed.set()
        self._connection.interrupt()
        self._thread.join()
        self._connection.close()

    def _beat(
        self, interval: float, say: Callable[[], dict[str, int]], hear: Callable[[Frame], None]
    ) -> None:
        try:
            while not self._closed.wait(interval):
                hear(self._ask(Kind.HEARTBEAT, say()))
        except Broken as error:
            self._cause = str(error)

    def _ask(self, kind: Kind, note: dict[str, Any]) -> Frame:
        with self._lock:
            self.check()
            try:
                tell(self._connection, kind, self._stamp, **note)
                return expect(self._connection, self._stamp, Kind.HEARTBEAT)
            except Broken as error:
                self._cause = str(error)
                raise
