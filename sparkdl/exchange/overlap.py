"""Whether steps in slices are faster than whole ones. The bits are the same either way.

Each slice costs some Python. A short step on a fast link can lose more by that than it gains.
"""

from itertools import pairwise
from statistics import median

WARM_UP = 4  # steps before a trial, which in a new launch make plans and touch fresh memory
TRIAL = 8  # steps of each kind
PERIOD = 1024  # steps from one trial to the next
SHORT_SECONDS = 0.02  # a longer step is not worth a trial


class OverlapTrial:
    """A step lasts until the next begins, since a whole one leaves the update until after it."""

    def __init__(self) -> None:
        self._overlaps, self._steps = True, 0
        self._starts: list[float] = []

    def overlaps(self, now: float) -> bool:
        """For the step that begins `now`."""
        done, self._steps = self._steps - WARM_UP, (self._steps + 1) % PERIOD
        if done < 0:
            self._overlaps, self._starts = True, []
        elif done <= 2 * TRIAL:
            self._starts.append(now)
            seconds = [b - a for a, b in pairwise(self._starts)]
            if done == TRIAL:
                self._overlaps = median(seconds) > SHORT_SECONDS
            elif done == 2 * TRIAL:
                self._overlaps |= median(seconds[:TRIAL]) < median(seconds[TRIAL:])
        return self._overlaps
