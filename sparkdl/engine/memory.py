"""The memory plan: buffers that are never alive together share a place in one arena."""

from bisect import bisect, insort
from collections.abc import Iterable, Sequence

from sparkdl._memory import ALIGNMENT
from sparkdl.graph import Buffer, Call


def place(calls: Sequence[Call], results: Iterable[Buffer]) -> tuple[dict[Buffer, int], int]:
    """Each lent buffer's offset, and the arena's size. `results` are read after the last call."""
    uses = [
        [buffer for buffer in buffers if buffer.array is None and not buffer.kept]
        for buffers in [*(call.buffers() for call in calls), results]
    ]
    last = {buffer: i for i, buffers in enumerate(uses) for buffer in buffers}
    offsets: dict[Buffer, int] = {}
    alive: set[Buffer] = set()
    arena = _Arena()
    for i, buffers in enumerate(uses):
        for buffer in buffers:
            if buffer in offsets:
                continue
            for ending in buffer.replaces:
                if ending in alive and last[ending] == i:
                    offsets[buffer] = offsets[ending]
                    alive.remove(ending)
                    break
            else:
                offsets[buffer] = arena.take(_padded(buffer))
            alive.add(buffer)
        for buffer in buffers:
            if last[buffer] == i and buffer in alive:
                alive.remove(buffer)
                arena.give_back(offsets[buffer], _padded(buffer))
    return offsets, arena.size


def _padded(buffer: Buffer) -> int:
    return -(-buffer.bytes // ALIGNMENT) * ALIGNMENT


class _Arena:
    """Hands out the smallest gap that fits, and grows when none does."""

    def __init__(self) -> None:
        self.size = 0
        self._gaps: list[tuple[int, int]] = []  # (bytes, start), sorted
        self._ends: dict[int, int] = {}  # of each gap, by its start
        self._starts: dict[int, int] = {}  # and the reverse

    def take(self, size: int) -> int:
        i = bisect(self._gaps, (size, -1))
        start = self._gaps[i][1] if i < len(self._gaps) else self._starts.get(self.size, self.size)
        end = self._close(start) if start in self._ends else start
        if start + size < end:
            self._open(start + size, end)
        self.size = max(self.size, start + size)
        return start

    def give_back(self, start: int, size: int) -> None:
        end = self._close(start + size) if start + size in self._ends else start + size
        if start in self._starts:
            self._close(start := self._starts[start])
        self._open(start, end)

    def _open(self, start: int, end: int) -> None:
        insort(self._gaps, (end - start, start))
        self._ends[start], self._starts[end] = end, start

    def _close(self, start: int) -> int:
        end = self._ends.pop(start)
        del self._starts[end], self._gaps[bisect(self._gaps, (end - start, start)) - 1]
        return end
