"""Whether steps in slices are faster than whole ones. The bits are the same either way.

Each slice costs some Python. A short step on a fast link can lose more by that than it gains.
"""

from statistics import median

TRIAL = 8  # steps of each kind
PERIOD = 1024  # steps from one trial to the next
SHORT_SECONDS = 0.02  # a longer step is not worth a trial


class OverlapTrial:
    def __init__(self) -> None:
        self.overlaps = True  # for the next step
        self._steps = 0
        self._seconds: list[float] = []

    def record(self, seconds: float) -> None:
        self._steps = self._steps % PERIOD + 1
        if self._steps <= 2 * TRIAL:
            self._seconds.append(seconds)
        if self._steps == TRIAL:
            self.overlaps = median(self._seconds) > SHORT_SECONDS
        elif self._steps == 2 * TRIAL:
            self.overlaps |= median(self._seconds[:TRIAL]) < median(self._seconds[TRIAL:])
        elif self._steps == PERIOD:
            self.overlaps, self._seconds = True, []
