"""A bar on a terminal or in a notebook, and plain lines anywhere else."""

import sys
import time
from collections.abc import Mapping
from typing import Any

from tqdm import tqdm

from sparkdl.training.history import Record

SECONDS_BETWEEN_LINES = 10.0


class Progress:
    def __init__(self, shown: bool, step: int, steps: int, epochs: int) -> None:
        self._shown, self._first, self._steps, self._epochs = shown, step, steps, epochs
        self._start = self._last = time.monotonic()
        self._rows = 0
        self._bar: Any = None
        if shown and (sys.stderr.isatty() or "ipykernel" in sys.modules):
            layout = "{percentage:3.0f}%|{bar}| {desc}"
            self._bar = tqdm(total=steps, initial=step, bar_format=layout, dynamic_ncols=True)

    def step(self, record: Record) -> None:
        self._rows += record.rows
        now = time.monotonic()
        pause = SECONDS_BETWEEN_LINES if self._bar is None else 0.2
        if not self._shown or (now - self._last < pause and record.step != self._first + 1):
            return
        self._last, elapsed = now, now - self._start
        left = elapsed * (self._steps - record.step) / (record.step - self._first)
        text = (
            f"epoch {record.epoch}/{self._epochs}  step {record.step}/{self._steps}  "
            f"loss {record.loss:.4g}  {self._rows / elapsed:,.0f} rows/s  "
            f"{tqdm.format_interval(left)} left"
        )
        if self._bar is None:
            self.say(text)
        else:
            self._bar.n = record.step
            self._bar.set_description_str(text)

    def epoch(self, record: Mapping[str, Any]) -> None:
        figures = "".join(
            f"  {name} {value:.4g}"
            for name, value in record.items()
            if name.startswith(("loss", "val_")) and isinstance(value, float)
        )
        speed = record["rows"] / record["seconds"]
        self.say(f"epoch {record['epoch']}/{self._epochs}{figures}  {speed:,.0f} rows/s")

    def say(self, line: str) -> None:
        if self._shown:
            tqdm.write(line, file=sys.stderr)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.leave = False
            self._bar.close()
