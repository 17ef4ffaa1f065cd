"""Where a run stands: the contents of status.json."""

import math
import time
from collections.abc import Mapping
from typing import Any

from sparkdl.display.figures import figures
from sparkdl.job import liveness
from sparkdl.training.history import History

_PROGRESS: dict[str, Any] = {
    "step": 0,
    "steps": None,
    "epoch": 0,
    "loss": None,
    "metrics": {},
    "skipped": 0,
    "recoveries": [],
}


class RunStatus:
    """Until its own fit begins, a run stands where the `earlier` status left it."""

    def __init__(self, earlier: Mapping[str, Any]) -> None:
        self._progress = {name: earlier.get(name, blank) for name, blank in _PROGRESS.items()}
        self._driver = liveness.this_driver()
        self._started = liveness.timestamp()
        self.history: History | None = None

    def begin(self, history: History, step: int, steps: int) -> None:
        self._first, self._steps, self._began = step, steps, time.monotonic()
        self.history = history

    def document(self, state: str = "running", cause: str | None = None) -> dict[str, Any]:
        progress = self._progress if self.history is None else self._progress_of(self.history)
        left = 0.0 if state == "finished" else None
        if state == "finished" and progress["step"] < (progress["steps"] or 0):
            cause = "early stopping; the model has the best epoch's weights"
        if state == "running" and self.history and (done := progress["step"] - self._first):
            pace = (time.monotonic() - self._began) / done
            left = math.ceil(10 * pace * (self._steps - progress["step"])) / 10
        return {
            "state": state,
            "cause": cause,
            "seconds_left": left,
            **progress,
            "started": self._started,
            "updated": liveness.timestamp(),
            "driver": self._driver,
        }

    def _progress_of(self, history: History) -> dict[str, Any]:
        progress = _PROGRESS | {"step": self._first, "steps": self._steps}
        for last in history.steps[-1:]:
            progress |= {name: last[name] for name in ("step", "epoch", "loss")}
        for last in history.epochs[-1:]:
            progress["metrics"] = figures(last)
        return progress | {"skipped": history.skipped, "recoveries": history.recoveries[:]}
