"""What a recorder changes in its process, for as long as the run lasts."""

import signal
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from sparkdl.job.termination import terminate


@contextmanager
def repeating(chore: Callable[[], None], seconds: float) -> Iterator[None]:
    done = threading.Event()

    def repeat() -> None:
        while not done.wait(seconds):
            chore()

    thread = threading.Thread(target=repeat, name="sparkdl-recorder", daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


@contextmanager
def exiting_on_sigterm() -> Iterator[None]:
    """By default the process would end at once, and leave no last word."""
    main = threading.current_thread() is threading.main_thread()
    if not main or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, terminate)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


@contextmanager
def warnings_also_to(say: Callable[[str], None]) -> Iterator[None]:
    earlier = warnings.showwarning

    def show(message: Warning | str, *place: Any, **more: Any) -> None:
        say(f"warning: {message}")
        earlier(message, *place, **more)

    warnings.showwarning = show
    try:
        yield
    finally:
        warnings.showwarning = earlier
