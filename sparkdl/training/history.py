"""What a fit reports."""

import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from sparkdl import _checks


@functools.lru_cache(maxsize=64)
def _positions(names: tuple[str, ...]) -> dict[str, int]:
    return {name: i for i, name in enumerate(names)}


class Record(Mapping[str, Any]):
    """Named figures, to read as `record.loss` or `record["loss"]`."""

    __slots__ = ("_index", "_values")  # a long fit keeps one for every step

    def __init__(self, figures: Mapping[str, Any]) -> None:
        self._index, self._values = _positions(tuple(figures)), tuple(figures.values())

    def __getitem__(self, name: str) -> Any:
        return self._values[self._index[name]]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name not in self._index:
            raise AttributeError(f"this record has no {name!r}, only {', '.join(self)}")
        return self[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._index)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return f"Record({', '.join(f'{name}={value!r}' for name, value in self.items())})"


@dataclass(repr=False)
class History:
    """Lists of records. Steps and epochs count from 1.

    steps: step, epoch, rows, loss, lr, seconds.
    epochs: epoch, step, rows, loss, `val_loss` and each `val_` metric, seconds, and how the steps'
        time was spent: `data_seconds`, `compute_seconds`, `exchange_seconds`, `update_seconds` and
        `slowest_worker`.
    recoveries: one for each relaunch, with step, cause, seconds, tasks, and `exact`, which is
        False if the last bits may differ from those of an unbroken run.
    skipped: the invalid rows that were left out, of training and validation together.
    """

    steps: list[Record] = field(default_factory=list)
    epochs: list[Record] = field(default_factory=list)
    recoveries: list[Record] = field(default_factory=list)
    skipped: int = 0

    def plot(self) -> str:
        """The curves as HTML with inline SVG: a string, which a notebook displays."""
        return self._html("plot.html")

    def to_table(self, records: str = "epochs") -> pa.Table:
        """A row for each of the "epochs", "steps" or "recoveries"."""
        rows = getattr(self, _checks.choice("records", records, ("epochs", "steps", "recoveries")))
        names = dict.fromkeys(name for row in rows for name in row)
        return pa.table({name: [row.get(name) for row in rows] for name in names})

    def _repr_html_(self) -> str:
        return self._html("history.html")

    def _html(self, template: str) -> str:
        from sparkdl.display.html import render  # Matplotlib is slow to load, and few fits need it

        return render(template, history=self)

    def __repr__(self) -> str:
        return (
            f"History({len(self.steps)} steps, {len(self.epochs)} epochs, "
            f"{len(self.recoveries)} recoveries, {self.skipped} rows skipped)"
        )
