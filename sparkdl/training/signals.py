"""Keeping Ctrl-C and SIGTERM out of the middle of an update."""

import os
import signal
import threading
import warnings
from collections.abc import Callable, Collection
from types import FrameType
from typing import Any


class Signals:
    """Holds signals back, except where they are let in, and then hands each to its earlier
    handler. A second Ctrl-C is not held. SIGTERM is left alone unless there is
    something to do `before_termination`. Only the main thread gets signals, so others do nothing.
    """

    def __init__(self, before_termination: Callable[[], None] | None) -> None:
        self._before_termination = before_termination
        self._earlier: dict[int, Any] = {}
        self._held: list[int] = []
        self._let_in: Collection[int] = ()
        self._process = os.getpid()

    def __enter__(self) -> "Signals":
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, *[signal.SIGTERM] * bool(self._before_termination)):
                if signal.getsignal(number) not in (None, signal.SIG_IGN):
                    self._earlier[number] = signal.signal(number, self._receive)
        return self

    def __exit__(self, *exception: object) -> None:
        for number, handler in self._earlier.items():
            if signal.getsignal(number) == self._receive:  # unless a callback has set its own
                signal.signal(number, handler)
        while self._held:
            self._pass_on(self._held.pop(0))

    def between_steps(self) -> "_LettingIn":
        """For a wait on the workers, which may be long and changes nothing."""
        return _LettingIn(self, self._earlier, also_held=True)

    def in_callback(self) -> "_LettingIn":
        """A user may break off their own code, but a scheduler's SIGTERM lets it finish."""
        return _LettingIn(self, [signal.SIGINT])

    def _receive(self, number: int, frame: FrameType | None) -> None:
        if os.getpid() != self._process:  # a child that a callback has forked
            self._pass_on(number)
        elif number in self._let_in:
            self._act(number)
        elif number not in self._held:
            self._held.append(number)
        elif number == signal.SIGINT:
            self._held.remove(number)
            self._pass_on(number)

    def _act(self, number: int) -> None:
        with _LettingIn(self, ()):
            try:
                if number == signal.SIGTERM and self._before_termination:
                    self._before_termination()
            except OSError as error:  # raised, it would die with the process or pass for a socket's
                warnings.warn(f"{error} (while leaving on SIGTERM)", stacklevel=1)
            finally:
                self._pass_on(number)

    def _pass_on(self, number: int) -> None:
        if callable(handler := self._earlier[number]):
            handler(number, None)
            return
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)
        raise SystemExit(128 + number)  # a container's first process survives the default action


class _LettingIn:
    """A block in which these signals act at once. It is entered at every step, where a generator's
    context manager would cost a small network a percent of its time."""

    def __init__(self, signals: Signals, numbers: Collection[int], also_held: bool = False) -> None:
        self._signals, self._numbers, self._also_held = signals, numbers, also_held

    def __enter__(self) -> None:
        signals = self._signals
        self._before = signals._let_in
        try:
            signals._let_in = self._numbers
            while self._also_held and signals._held:
                signals._act(signals._held.pop(0))
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *exception: object) -> None:
        self._signals._let_in = self._before
