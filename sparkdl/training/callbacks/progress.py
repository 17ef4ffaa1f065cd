"""A bar on a terminal or in a notebook, and plain lines anywhere else."""

import importlib
import sys
import time
from collections import deque
from collections.abc import Callable

from tqdm import tqdm

from sparkdl.training.callbacks.callback import Callback
from sparkdl.training.curves import figures, speed
from sparkdl.training.history import Record
from sparkdl.training.markup import tag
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
        self._bar = _bar(step, steps) if self._shown else None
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
            f"{tqdm.format_interval(left)} left"
        )
        if self._bar is None:
            self._say(text)
        else:
            self._bar.show(record.step, text)

    def on_epoch(self, record: Record) -> None:
        listed = "".join(f"  {name} {value:.4g}" for name, value in figures(record).items())
        self._say(f"epoch {record['epoch']}/{self._epochs}{listed}  {speed(record):,.0f} rows/s")

    def on_recovery(self, record: Record) -> None:
        self._say(f"step {record.step}: recovered in {record.seconds:.1f} s ({record.cause})")

    def _say(self, line: str) -> None:
        self._log(line)
        if self._bar is not None:
            self._bar.say(line)
        elif self._shown:
            print(line, file=sys.stderr)

    def on_train_end(self, error: BaseException | None) -> None:
        if self._bar is not None:
            self._bar.close()


class _TerminalBar:
    def __init__(self, step: int, steps: int) -> None:
        layout = "{percentage:3.0f}%|{bar}| {desc}"
        self._bar = tqdm(
            total=steps, initial=step, bar_format=layout, dynamic_ncols=True, leave=False
        )

    def show(self, step: int, text: str) -> None:
        self._bar.n = step
        self._bar.set_description_str(text)

    def say(self, line: str) -> None:
        tqdm.write(line, file=sys.stderr)

    def close(self) -> None:
        self._bar.close()


class _NotebookBar:
    """One output that is updated in place. It needs no widgets, so any front end shows it."""

    def __init__(self, step: int, steps: int) -> None:
        self._step, self._steps, self._text = step, steps, ""
        self._lines: deque[str] = deque(maxlen=20)
        display = importlib.import_module("IPython.display").display
        self._output = display(self._content(), raw=True, display_id=True)

    def show(self, step: int, text: str) -> None:
        self._step, self._text = step, text
        self._output.update(self._content(), raw=True)

    def say(self, line: str) -> None:
        self._lines.append(line)  # shown with the next bar, since epochs may take a millisecond

    def close(self) -> None:
        self.show(self._step, "")

    def _content(self) -> dict[str, str]:
        lines = "\n".join(self._lines)
        bar = [tag("progress", value=self._step, max=self._steps), " ", self._text]
        page = tag("div", tag("pre", lines), *(bar if self._text else []))
        return {"text/html": str(page), "text/plain": f"{lines}\n{self._text}".strip()}


def _bar(step: int, steps: int) -> _TerminalBar | _NotebookBar | None:
    ipython = sys.modules.get("IPython")
    if ipython and hasattr(ipython.get_ipython(), "kernel"):
        return _NotebookBar(step, steps)
    return _TerminalBar(step, steps) if sys.stderr.isatty() else None
