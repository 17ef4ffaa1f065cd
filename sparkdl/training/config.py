"""The arguments of `fit` that the loop itself follows."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from sparkdl import _checks
from sparkdl.optim import Optimizer
from sparkdl.optim.rate import Rate
from sparkdl.training.history import Record
from sparkdl.training.objective import Objective
from sparkdl.training.stopping import EarlyStopping

Callback = Callable[[Record], object]


@dataclass(frozen=True)
class TrainConfig:
    optimizer: Optimizer
    batch_size: int
    epochs: int
    clip_norm: float | None
    clip_value: float | None
    early_stopping: EarlyStopping | None
    on_step: Callback | None
    on_epoch: Callback | None
    progress: bool

    def steps_per_epoch(self, rows: int) -> int:
        return math.ceil(rows / self.batch_size)

    def directions(self, objective: Objective, validating: bool) -> dict[str, bool]:
        """The figures that can be watched, and whether more is better. Refuses any other."""
        figures = objective.directions()
        known = {name: up for name, up in figures.items() if name.startswith("loss")}
        known |= {f"val_{name}": up for name, up in figures.items() if validating}
        watched = {
            "early_stopping": self.early_stopping and self.early_stopping.metric,
            "ReduceLROnPlateau": Rate(self.optimizer.lr, 1, 1).watches,
        }
        for watcher, name in watched.items():
            if name and name.startswith("val_") and not validating:
                raise ValueError(f"{watcher} watches {name!r}, which needs validation= data")
            if name:
                _checks.choice(f"{watcher}: metric", name, known)
        return known
