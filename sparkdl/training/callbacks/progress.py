"""A bar on a terminal or in a notebook, and plain lines anywhere else."""

import sys
import time
from collections.abc import Callable
from datetime import timedelta

from sparkdl.display.figures import figures, speed
from sparkdl.training.callbacks.callback import Callback
from sparkdl.training.history import Record
from sparkdl.training.state import TrainState

SECONDS_BETWEEN_LINES = 10.0
SECONDS_BETWEEN_BARS = 0.2


class Progress(Callback):
    """Each line also goes to `log`, whether or not it is `shown`."""

    def __init__(self, shown: bool, log: Callable[[str], None]) -> None:
        self._shown, self._log = shown, log

    def on_train_begin(self, train_state: TrainState) -> None:
        step, steps = train_state.step, train_state.last_step
        self._first, self._steps, self._epochs = step, steps, train_state.epochs
        self._start = self._last = time.monotonic()
        self._rows = 0
        self._bar = None
        if self._shown:
            from tqdm.auto import tqdm  # here, since executors import this module too

            bar = tqdm(
                total=steps,
                initial=step,
                bar_format="{percentage:3.0f}%|{bar}| {desc}",
                dynamic_ncols=True,
                leave=False,
                disable=None,  # unless there is a terminal or a notebook
            )
            self._bar = None if bar.disable else bar
        if step:
            self._say(f"resuming after step {step}")

    def on_step(self, record: Record) -> None:
        self._rows += record.rows
        now = time.monotonic()
        pause = SECONDS_BETWEEN_LINES if self._bar is None else SECONDS_BETWEEN_BARS
        if now - self._last < pause and record.step != self._first + 1:
            return
        self._last, elapsed = now, now - self._start
        left = elapsed * (self._steps - record.step) / (record.step - self._first)
        text = (
            f"epoch {record.epoch}/{self._epochs}  step {record.step}/{self._steps}  "
            f"loss {record.loss:.4g}  {self._rows / elapsed:,.0f} rows/s  "
            f"{timedelta(seconds=int(left))} left"
        )
        if self._bar is None:
            self._say(text)
        else:
            self._bar.n = record.step
            self._bar.set_description_str(text)

    def on_epoch(self, record: Record) -> None:
        listed = "".join(f"  {name} {value:.4g}" for name, value in figures(record).items())
        self._say(f"epoch {record['epoch']}/{self._epochs}{listed}  {speed(record):,.0f} rows/s")

    def on_recovery(self, record: Record) -> None:
        self._say(f"step {record.step}: recovered in {record.seconds:.1f} s ({record.cause})")

    def _say(self, line: str) -> None:
        self._log(line)
        if self._bar is not None:
            self._bar.write(line, file=sys.stderr)
        elif self._shown:
            print(line, file=sys.stderr)

    def on_train_end(self, error: BaseException | None) -> None:
        if self._bar is not None:
            if error is None:
                self._bar.n = self._steps  # or a notebook would show an early stop as a failure
            self._bar.close()
