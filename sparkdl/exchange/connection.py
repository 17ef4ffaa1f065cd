"""A socket that moves whole buffers, and on which every wait has a deadline."""

import contextlib
import socket
import threading
from collections.abc import Iterator

from sparkdl.exchange.buffers import Array
from sparkdl.exchange.errors import Broken

TICK = 0.1  # seconds between two looks at whether a long wait should go on


def bytes_of(part: bytes | bytearray | Array) -> memoryview:
    view = memoryview(part)  # type: ignore[arg-type,unused-ignore]
    return view.cast("B") if view.nbytes else memoryview(b"")


def closed(peer: int | None, error: OSError | None = None) -> Broken:
    return Broken("the connection was closed" + (f" ({error})" if error else ""), peer)


class Connection:
    """One thread at a time may send and receive; any may `interrupt`."""

    def __init__(self, sock: socket.socket, timeout: float, peer: int | None = None) -> None:
        self.socket, self.peer = sock, peer
        self._closing = threading.Lock()
        self.limit(timeout)

    @property
    def local_host(self) -> str:
        return str(self.socket.getsockname()[0])

    def limit(self, timeout: float) -> None:
        """From now on a wait breaks after `timeout` seconds."""
        self._timeout = timeout
        self.socket.settimeout(timeout)

    def send(self, data: bytes | Array) -> None:
        view = bytes_of(data)
        with self._breaking():
            while view:
                view = view[self.socket.send(view) :]

    def fill(self, target: bytearray | Array) -> None:
        view = bytes_of(target)
        with self._breaking():
            while view:
                if not (count := self.socket.recv_into(view)):
                    raise closed(self.peer)
                view = view[count:]

    def read(self, count: int) -> bytearray:
        data = bytearray(count)
        self.fill(data)
        return data

    def interrupt(self) -> None:
        """Break the waits at both ends."""
        with self._closing, contextlib.suppress(OSError):
            # SSLSocket's own method would take the TLS state from under the waiting thread.
            socket.socket.shutdown(self.socket, socket.SHUT_RDWR)

    def close(self) -> None:
        self.interrupt()  # a forked child may hold the descriptor too
        with self._closing:
            self.socket.close()

    @contextlib.contextmanager
    def _breaking(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            # The system's own ETIMEDOUT is a TimeoutError too, but has a number.
            if isinstance(error, TimeoutError) and error.errno is None:
                raise Broken(f"it was silent for {self._timeout:g} s", self.peer) from error
            raise closed(self.peer, error) from error
