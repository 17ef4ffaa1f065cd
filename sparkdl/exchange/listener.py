"""Making connections: a listener that lets only the fit's own peers through, and its caller."""

import contextlib
import socket
import ssl
import threading
import time
from collections.abc import Callable, Sequence

from sparkdl.exchange.connection import TICK, Connection
from sparkdl.exchange.credentials import Credentials, secure
from sparkdl.exchange.errors import Broken, Refused

LONGEST_GREETING = 10.0  # seconds that a stranger may stay silent
MOST_STRANGERS = 128  # one more drives out the oldest


def address_text(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


class Listener:
    """Listens on the first free one of `ports`, and greets each caller on a thread of its own.

    `welcome` runs on that thread once the caller has proved the secret. It returns whether it has
    handed the connection on; otherwise, or if it raises Broken, the connection is closed.
    """

    def __init__(
        self,
        bind: str,
        ports: Sequence[int],
        credentials: Credentials,
        timeout: float,
        welcome: Callable[[Connection], bool],
    ) -> None:
        self._credentials, self._timeout, self._welcome = credentials, timeout, welcome
        self._context = credentials.server_context()
        self._socket = _listen(bind, ports)
        self._socket.settimeout(TICK)
        self.port: int = self._socket.getsockname()[1]
        self._strangers: list[Connection] = []
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._accept, name="sparkdl-listener", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closed.set()
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)  # on Linux this saves waiting for a tick
        self._thread.join()
        self._socket.close()
        with self._lock:
            while self._strangers:
                self._strangers.pop().interrupt()

    def _accept(self) -> None:
        while not self._closed.is_set():
            try:
                sock, _ = self._socket.accept()
            except TimeoutError:
                continue
            except OSError:  # out of descriptors, or closing
                self._closed.wait(TICK)
                continue
            try:
                sock = secure(sock, self._context)
            except OSError:  # the caller has gone already
                sock.close()
                continue
            connection = Connection(sock, min(self._timeout, LONGEST_GREETING))
            with self._lock:
                self._strangers.append(connection)
                if len(self._strangers) > MOST_STRANGERS:
                    self._strangers.pop(0).interrupt()
            threading.Thread(
                target=self._greet, args=(connection,), name="sparkdl-caller", daemon=True
            ).start()

    def _greet(self, connection: Connection) -> None:
        handed_on = False
        try:
            with contextlib.suppress(Broken):
                proof = self._credentials.challenge(connection)
                if self._forget(connection):
                    connection.send(proof)  # until now, a caller that is driven out tries again
                    connection.limit(self._timeout)
                    handed_on = self._welcome(connection)
        finally:
            self._forget(connection)
            if not handed_on:
                connection.close()

    def _forget(self, connection: Connection) -> bool:
        """Take a connection off the strangers' list. False if it was driven out first."""
        with self._lock:
            present = connection in self._strangers
            if present:
                self._strangers.remove(connection)
            return present


def _listen(bind: str, ports: Sequence[int]) -> socket.socket:
    family = socket.AF_INET6 if ":" in bind else socket.AF_INET
    cause = "none was given"
    for port in ports:
        try:
            return socket.create_server((bind, port), family=family, backlog=socket.SOMAXCONN)
        except OSError as error:
            cause = str(error)
    tried = f"{min(ports)} to {max(ports)}" if len(ports) > 1 else "".join(map(str, ports))
    expected = "a free port on an address of this machine"
    raise ValueError(f"port: expected {expected}, got {tried} on {bind!r}: {cause}")


def dial(
    host: str, port: int, credentials: Credentials, timeout: float, peer: int | None = None
) -> Connection:
    """Connect to a listener and prove the secret, trying for up to `timeout` seconds."""
    context = credentials.client_context()
    deadline = time.monotonic() + timeout
    while True:
        left = max(deadline - time.monotonic(), TICK)
        try:
            with contextlib.ExitStack() as undo:
                sock = undo.enter_context(socket.create_connection((host, port), left))
                connection = Connection(undo.enter_context(secure(sock, context)), left, peer)
                credentials.respond(connection)
                connection.limit(timeout)
                undo.pop_all()
                return connection
        except (OSError, Broken) as error:
            # A listener opens before anyone learns its address, so one that refuses has closed.
            final = isinstance(error, Refused | ConnectionRefusedError)
            distrusted = isinstance(error.__cause__, ssl.SSLCertVerificationError)
            if final or distrusted or time.monotonic() + TICK > deadline:
                cause = f"could not connect to {address_text(host, port)}: {error}"
                raise Broken(cause, peer) from error
        time.sleep(TICK)
