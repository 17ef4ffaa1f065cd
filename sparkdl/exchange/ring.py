"""Sharded aggregation: the workers form a ring with the driver.

Slices of the weights pass from the driver through ranks 0, 1, 2 and on. Slices of the sum follow
the same way, each worker adding its own, and reach the driver from the last. So the driver and
every worker send and receive one buffer a step, and the sum is in rank order.
"""

import threading
from collections.abc import Callable

from sparkdl.exchange.buffers import SLICE_BYTES, Buffers
from sparkdl.exchange.connection import TICK, Connection
from sparkdl.exchange.frames import Frame, Kind, Stamp, expect, tell
from sparkdl.exchange.invitation import Invitation
from sparkdl.exchange.listener import Listener, dial

_FEWEST_WORKERS = 4
_FEWEST_SLICES = 2
_LEAST_TRAFFIC = 8 * 2**20  # bytes of gradient a step that the driver would receive


def ring_pays(buffers: Buffers, workers: int) -> bool:
    """A ring spends the time of a slice or two on each worker, and the driver that of two buffers.

    The margins are for what a ring risks: its workers must be able to reach each other.
    """
    dense = sum(stop - start for start, stop in buffers.dense_gradient()) * buffers.itemsize
    large = dense >= _FEWEST_SLICES * SLICE_BYTES and workers * dense >= _LEAST_TRAFFIC
    return large and workers >= _FEWEST_WORKERS


class Neighbours:
    """A worker's connections to the ranks beside it. Without a ring it has none."""

    def __init__(
        self, invitation: Invitation, rank: int, host: str, tick: Callable[[], None]
    ) -> None:
        self.previous: Connection | None = None
        self.following: Connection | None = None
        self._invitation, self._rank, self._tick = invitation, rank, tick
        self._stamp = Stamp(invitation.launch)
        self._lock = threading.Lock()
        self._settled = threading.Event()  # no more callers are wanted
        self._listener = None
        if invitation.sharded and rank > 0:
            ports = (*invitation.ports, 0)
            self._listener = Listener(
                host, ports, invitation.credentials, invitation.timeout, self._welcome
            )
        self.port = self._listener.port if self._listener else 0

    def call_following(self, introduction: Frame) -> None:
        host, port = introduction.field("host", str), introduction.field("port", int)
        credentials, timeout = self._invitation.credentials, self._invitation.timeout
        self.following = dial(host, port, credentials, timeout, self._rank + 1)
        tell(self.following, Kind.HELLO, self._stamp, rank=self._rank)
        self.following.watch(self._tick)

    def await_previous(self) -> None:
        """If that worker cannot get through, it tells the driver, which ends the launch."""
        if self._listener:
            while not self._settled.wait(TICK):
                self._tick()
            self._listener.close()
            self._listener = None

    def close(self) -> None:
        with self._lock:
            self._settled.set()
        for each in (self._listener, self.previous, self.following):
            if each:
                each.close()

    def _welcome(self, connection: Connection) -> bool:
        connection.peer = expect(connection, self._stamp, Kind.HELLO).field("rank", int)
        with self._lock:
            if self._settled.is_set() or connection.peer != self._rank - 1:
                return False
            connection.watch(self._tick)
            self.previous = connection
            self._settled.set()
            return True
