"""A fit's history as it grows, in metrics.jsonl and in TensorBoard's event files.

A checkpoint holds the history. So each start of a run writes both anew from their first step, which
leaves no gap and no repeat, wherever the last driver ended.
"""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.record_writer import RecordWriter

from sparkdl.display.figures import figures, speed
from sparkdl.job.run_directory import to_json
from sparkdl.training.history import History, Record

STEPS_BETWEEN_POINTS = 10
EVENTS_SUFFIX = ".sparkdl"


class Point(NamedTuple):
    step: int
    time: float
    scalars: dict[str, float]


class Cursor:
    """A reader's place in a history that another thread adds to."""

    def __init__(self, history: History) -> None:
        self._history, self._steps, self._epochs = history, 0, 0

    @contextmanager
    def news(self) -> Iterator[tuple[list[Record], list[Record]]]:
        """The unread steps and epochs. If the block fails, they stay unread."""
        history = self._history
        while True:  # until no epoch has ended between the two slices
            epochs, steps = history.epochs[self._epochs :], history.steps[self._steps :]
            if len(history.epochs) == self._epochs + len(epochs):
                break
        yield steps, epochs
        self._steps, self._epochs = self._steps + len(steps), self._epochs + len(epochs)

    @contextmanager
    def points(self) -> Iterator[list[Point]]:
        """The same for a dashboard, which gets only some of the steps."""
        with self.news() as (steps, epochs):
            clock = time.time() - sum(step["seconds"] for step in steps)
            points = []
            for kind, record in _in_order(steps, epochs):
                if kind == "epoch":
                    scalars = {_tag(name): value for name, value in figures(record).items()}
                    points.append(Point(record["step"], clock, scalars))
                    continue
                clock += record["seconds"]
                if record["step"] == 1 or record["step"] % STEPS_BETWEEN_POINTS == 0:
                    scalars = {
                        "train/loss": record["loss"],
                        "train/learning_rate": record["lr"],
                        "train/rows_per_second": speed(record),
                    }
                    points.append(Point(record["step"], clock, scalars))
            yield points


class MetricsFile:
    def __init__(self, history: History, path: Path) -> None:
        self._cursor, self.path, self._size = Cursor(history), path, 0

    def catch_up(self) -> None:
        with self._cursor.news() as news, self.path.open("ab") as file:
            file.truncate(self._size)  # an earlier start's lines, or what a full disk tore
            lines = (to_json({"record": kind, **each}) + "\n" for kind, each in _in_order(*news))
            written = sum(file.write(line.encode()) for line in lines)
        self._size += written


class EventFile:
    def __init__(self, history: History, folder: Path) -> None:
        self._cursor, self._size = Cursor(history), 0
        self.path = folder / f"events.out.tfevents.{time.time():.6f}{EVENTS_SUFFIX}"

    def catch_up(self) -> None:
        self.path.parent.mkdir(exist_ok=True)
        with self._cursor.points() as points, self.path.open("ab") as file:
            file.truncate(self._size)
            events = [] if self._size else _opening()
            written = file.write(self._framed([*events, *map(_event, points)]))
        self._size += written

    def _framed(self, events: list[Event]) -> bytes:
        """The library's writer cannot append, so it writes each batch to a file of its own."""
        draft = self.path.with_name(".batch")
        try:
            with closing(RecordWriter(str(draft))) as writer:
                for event in events:
                    writer.write(event.SerializeToString())
            return draft.read_bytes()
        finally:
            draft.unlink(missing_ok=True)


def _opening() -> list[Event]:
    """The second makes a TensorBoard that is open forget what an earlier start wrote."""
    now, start = time.time(), SessionLog(status=SessionLog.START)
    return [
        Event(wall_time=now, file_version="brain.Event:2"),
        Event(wall_time=now, step=0, session_log=start),
    ]


def _event(point: Point) -> Event:
    event = Event(wall_time=point.time, step=point.step)
    for name, value in point.scalars.items():
        event.summary.value.add(tag=name, simple_value=value)
    return event


def _in_order(steps: list[Record], epochs: list[Record]) -> list[tuple[str, Record]]:
    both = [("step", each) for each in steps] + [("epoch", each) for each in epochs]
    return sorted(both, key=lambda pair: pair[1]["step"])


def _tag(figure: str) -> str:
    return f"validation/{figure[4:]}" if figure.startswith("val_") else f"train/epoch_{figure}"
