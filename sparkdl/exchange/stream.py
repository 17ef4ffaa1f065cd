"""Connections that never wait, and the pump that keeps several of them moving from one thread.

Code that reads a stream is a generator, which yields that stream whenever it has run dry.
"""

import os
import select
import ssl
import time
from collections import deque
from collections.abc import Callable, Generator, Sequence
from itertools import islice
from typing import TypeVar

from sparkdl.exchange.buffers import Array
from sparkdl.exchange.connection import TICK, Connection, bytes_of, closed
from sparkdl.exchange.errors import Broken

T = TypeVar("T")
Reading = Generator["Stream", None, T]

_READ_AHEAD = 4096  # a small frame arrives in one system call
_MOST_PARTS = 512  # within every system's IOV_MAX
_NOT_NOW = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)


class Stream:
    """Takes over a connection. What is `put` must not change while it is in the `backlog`."""

    def __init__(self, connection: Connection) -> None:
        self.peer, self.close = connection.peer, connection.close
        self.backlog: deque[memoryview] = deque()
        self.sent = self.received = self.frames = 0
        self.promised = 0  # what the other end's heartbeat last said that it had sent
        self._socket = connection.socket
        self._socket.setblocking(False)
        self._gathers = not isinstance(self._socket, ssl.SSLSocket)
        self._inbox = memoryview(bytearray(_READ_AHEAD))
        self._unread = self._inbox[:0]

    def fileno(self) -> int:
        return self._socket.fileno()

    def put(self, *parts: bytes | bytearray | Array) -> None:
        self.backlog.extend(filter(None, map(bytes_of, parts)))

    def flush(self) -> None:
        """Send as much as the system takes now."""
        backlog = self.backlog
        while backlog:
            try:
                if self._gathers:
                    count = self._socket.sendmsg(islice(backlog, _MOST_PARTS))
                else:
                    count = self._socket.send(backlog[0])
            except _NOT_NOW:
                return
            except OSError as error:
                raise closed(self.peer, error) from error
            self.sent += count
            while count and count >= len(backlog[0]):
                count -= len(backlog.popleft())
            if count:
                backlog[0] = backlog[0][count:]

    def fill(self, target: bytearray | Array) -> Reading[None]:
        view = bytes_of(target)
        while view:
            if count := min(len(view), len(self._unread)):
                view[:count], self._unread = self._unread[:count], self._unread[count:]
            elif len(view) < _READ_AHEAD:
                self._unread = self._inbox[: self._receive(self._inbox)]
            else:
                count = self._receive(view)
            if not (count or self._unread):
                yield self
            view = view[count:]

    def read(self, count: int) -> Reading[bytearray]:
        if count <= len(self._unread):
            data, self._unread = bytearray(self._unread[:count]), self._unread[count:]
        else:
            data = bytearray(count)
            yield from self.fill(data)
        return data

    def _receive(self, view: memoryview) -> int:
        try:
            count = self._socket.recv_into(view)
        except _NOT_NOW:
            return 0
        except OSError as error:
            raise closed(self.peer, error) from error
        if not count:
            raise closed(self.peer)
        self.received += count
        return count


class Pump:
    """Runs readers in turn, and sends the streams' backlogs.

    A wait lasts until `tick` raises, or bytes that were promised are `timeout` seconds overdue. It
    spends its first `eager_seconds` awake, since a core that has gone idle is slow to wake.
    """

    def __init__(
        self,
        streams: Sequence[Stream],
        timeout: float,
        tick: Callable[[], None],
        eager_seconds: float = 0.0,
    ) -> None:
        self._streams, self._timeout, self._tick = streams, timeout, tick
        self._eager_seconds = eager_seconds
        self._readers: list[Reading[None]] = []

    def start(self, reader: Reading[None]) -> None:
        """A reader may start another."""
        self._readers.append(reader)

    def run(self, enough: Callable[[], bool] | None = None) -> None:
        """Do all that takes no waiting. Then go on until that is `enough`, or nothing is left."""
        while True:
            dry = {reader: stream for reader in self._readers if (stream := next(reader, None))}
            self._readers = list(dry)
            full = [stream for stream in self._streams if stream.backlog and _stays_full(stream)]
            if not (dry or full) or (enough and enough()):
                return
            self._wait(list(dry.values()), full)

    def _wait(self, dry: list[Stream], full: list[Stream]) -> None:
        events = select.poll()
        for stream in dry:
            events.register(stream, select.POLLIN)
        for stream in full:
            events.register(stream, select.POLLOUT | select.POLLIN * (stream in dry))
        awake_until = time.monotonic() + self._eager_seconds
        while time.monotonic() < awake_until:
            if events.poll(0):
                return
            os.sched_yield()  # any other thread that wants the core gets it
        owing_since: dict[Stream, float] = {}
        while not events.poll(TICK * 1000):
            self._tick()
            now = time.monotonic()
            for stream in dry:
                owes = stream.promised > stream.received
                if owes and now - owing_since.setdefault(stream, now) > self._timeout:
                    raise Broken(f"its data was cut off for {self._timeout:g} s", stream.peer)


def _stays_full(stream: Stream) -> bool:
    stream.flush()
    return bool(stream.backlog)
