"""A Unix socket from the command to the Python driver that spark-submit starts for it.

spark-submit merges the driver's two streams into a pipe, and at a signal it ends Spark and tells
the driver nothing. So the command lends the driver its own streams, and sends it each signal.
"""

import logging
import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

VARIABLE = "SPARKDL_LINK"  # the socket's path, in the driver's environment

_PASSED_ON = {
    signal.SIGINT: signal.SIGINT,
    signal.SIGTERM: signal.SIGTERM,
    signal.SIGHUP: signal.SIGTERM,
}


class Link:
    """The command's end. Only its owner may enter the folder of `path`."""

    def __init__(self, path: Path) -> None:
        self.reached = False  # whether the driver started
        self.signal: int | None = None  # the last that was passed on
        self._driver: socket.socket | None = None
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(str(path))
        self._listener.listen()
        self._listener.settimeout(0.1)

    def serve(self, spark: "subprocess.Popen[bytes]") -> int:
        """Waits for `spark`, which leads a process group, and returns its exit code."""
        with self._passing_signals(spark):
            while self._driver is None and spark.poll() is None:
                with suppress(TimeoutError):
                    driver, _ = self._listener.accept()
                    socket.send_fds(driver, [b"."], [1, 2])
                    self._driver, self.reached = driver, True
            return spark.wait()

    def close(self) -> None:
        self._listener.close()
        if self._driver is not None:
            self._driver.close()

    @contextmanager
    def _passing_signals(self, spark: "subprocess.Popen[bytes]") -> Iterator[None]:
        def pass_on(number: int, frame: object) -> None:
            self.signal = _PASSED_ON[signal.Signals(number)]
            with suppress(OSError):  # it has just left
                if self._driver is None:
                    os.killpg(spark.pid, signal.SIGTERM)
                else:
                    self._driver.send(bytes([self.signal]))

        # One that is ignored, as under nohup, stays so.
        heeded = [each for each in _PASSED_ON if signal.getsignal(each) != signal.SIG_IGN]
        earlier = {number: signal.signal(number, pass_on) for number in heeded}
        try:
            yield
        finally:
            for number, handler in earlier.items():
                signal.signal(number, handler)


def attach() -> None:
    """The driver's end. A command that has vanished counts as SIGTERM."""
    command = socket.socket(socket.AF_UNIX)
    command.connect(os.environ.pop(VARIABLE))
    logging.basicConfig(stream=os.fdopen(os.dup(2), "w"))  # Libraries' logs go with Spark's.
    _, lent, _, _ = socket.recv_fds(command, 1, 2)
    for descriptor, stream in zip(lent, (sys.stdout, sys.stderr), strict=True):
        os.dup2(descriptor, stream.fileno())
        os.close(descriptor)
    main_thread = threading.get_ident()

    def relay() -> None:
        with suppress(OSError):
            while received := command.recv(1):
                signal.pthread_kill(main_thread, received[0])
        signal.pthread_kill(main_thread, signal.SIGTERM)

    threading.Thread(target=relay, daemon=True).start()
