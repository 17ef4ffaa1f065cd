"""An epoch's order of rows and its random numbers, in memory that does not grow with the rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_WINDOW = 2**19  # rows


class Shuffle:
    """A permutation of range(rows), made one window of consecutive positions at a time.

    With k windows, the rows form groups of k neighbours. Each group deals one row to each window,
    starting at a random one, and then each window is shuffled. So every window samples the whole
    shard evenly, and a shard that fits one window gets a uniform permutation.
    """

    def __init__(self, rows: int, order: tuple[int, ...], window: int = _WINDOW) -> None:
        self.order = order
        self._windows = -(-rows // window)
        self._groups, self._extra = divmod(rows, self._windows)
        self._start = 0
        self._rows: NDArray[Any] = np.empty(0, dtype=np.intp)

    def rows(self, start: int, stop: int) -> NDArray[Any]:
        """The rows at positions [start, stop), which may not be empty."""
        if not self._start <= start < self._start + len(self._rows):
            self._enter(start)
        part = self._rows[start - self._start : stop - self._start]
        if start + len(part) == stop:
            return part
        return np.concatenate([part, self.rows(start + len(part), stop)])

    def draws(self, start: int, stop: int) -> NDArray[Any]:
        """Four numbers in [0, 1) for each of the positions [start, stop)."""
        bits = np.random.Philox(self._seed(0))
        bits.advance(start)  # one step of its counter makes four numbers
        return np.random.Generator(bits).random((stop - start, 4))

    def _enter(self, position: int) -> None:
        # The first `_extra` windows each hold one of the rows that fill no group.
        windows, groups, extra = self._windows, self._groups, self._extra
        window = max(position // (groups + 1), (position - extra) // groups)
        rows = np.arange(groups) * windows
        if windows > 1:
            firsts = np.random.default_rng(self._seed(1)).integers(windows, size=groups)
            rows += (firsts + window) % windows
        if window < extra:
            rows = np.append(rows, groups * windows + window)
        np.random.default_rng(self._seed(2 + window)).shuffle(rows)
        self._start, self._rows = window * groups + min(window, extra), rows

    def _seed(self, stream: int) -> np.random.SeedSequence:
        # Two words each, or a large seed could pass for a small one and an epoch.
        words = [word for number in self.order for word in divmod(number, 2**32)]
        return np.random.SeedSequence(words, spawn_key=(stream,))
