"""The learning rate of each step of one fit."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from sparkdl._checks import choice, integer, number, refuse
from sparkdl.optim.schedules import Curve, ReduceLROnPlateau, Schedule, Warmup


@dataclass
class _Plateau:
    """What `ReduceLROnPlateau` remembers from one epoch to the next."""

    lr: float
    best: float | None = None
    bad_epochs: int = 0
    cooldown: int = 0

    def observe(self, figure: float, rule: ReduceLROnPlateau) -> None:
        if self._improves(figure, rule):
            self.best, self.bad_epochs = figure, 0
        else:
            self.bad_epochs += 1
        if self.cooldown:
            self.cooldown, self.bad_epochs = self.cooldown - 1, 0
        if self.bad_epochs > rule.patience:
            reduced = max(self.lr * rule.factor, rule.min_lr)
            if self.lr - reduced > rule.eps:
                self.lr = reduced
            self.cooldown, self.bad_epochs = rule.cooldown, 0

    def _improves(self, figure: float, rule: ReduceLROnPlateau) -> bool:
        if self.best is None or not math.isfinite(figure):
            return math.isfinite(figure)
        margin = rule.threshold * (self.best if rule.threshold_mode == "rel" else 1)
        return figure < self.best - margin if rule.mode == "min" else figure > self.best + margin


class Rate:
    """A schedule's running state. `watches` names the epoch figure that it needs, if any."""

    def __init__(self, lr: float | Schedule, steps_per_epoch: int, epochs: int) -> None:
        def steps_in(interval: str) -> int:
            return steps_per_epoch if interval == "epoch" else 1

        self._warmup = 0
        if isinstance(lr, Warmup):
            self._warmup, lr = lr.steps * steps_in(lr.interval), lr.lr
        self._schedule = lr
        self._interval = steps_in(lr.interval) if isinstance(lr, Curve) else 1
        self._length = max(math.ceil((steps_per_epoch * epochs - self._warmup) / self._interval), 1)
        self._plateau = _Plateau(lr.lr) if isinstance(lr, ReduceLROnPlateau) else None
        self.watches = lr.metric if isinstance(lr, ReduceLROnPlateau) else None
        try:
            self.at(steps_per_epoch * epochs)
        except OverflowError:
            raise ValueError(f"lr: expected a finite rate at every step, got {lr}") from None

    def at(self, step: int) -> float:
        """The rate of a step, counted from 1."""
        if step <= self._warmup:
            return self._after(0) * step / self._warmup
        return self._after(step - self._warmup - 1)

    def _after(self, steps: int) -> float:
        if isinstance(self._schedule, Curve):
            return self._schedule._at(steps // self._interval, self._length)
        if self._plateau:
            return self._plateau.lr
        assert not isinstance(self._schedule, Schedule)
        return self._schedule

    def end_epoch(self, figures: Mapping[str, float]) -> None:
        if self._plateau and isinstance(self._schedule, ReduceLROnPlateau):
            name = choice("ReduceLROnPlateau: metric", self.watches, figures)
            self._plateau.observe(float(figures[name]), self._schedule)

    def state(self) -> dict[str, Any]:
        """As JSON. It is empty unless the rate depends on more than the step."""
        return asdict(self._plateau) if self._plateau else {}

    def restore(self, state: Mapping[str, Any]) -> None:
        where = "the schedule's state"
        if not isinstance(state, Mapping) or state.keys() != self.state().keys():
            refuse(where, f"the keys {list(self.state())}", state)
        if self._plateau:
            self._plateau = _Plateau(
                number(f"{where}: lr", state["lr"], 0),
                None if state["best"] is None else number(f"{where}: best", state["best"]),
                integer(f"{where}: bad_epochs", state["bad_epochs"], 0),
                integer(f"{where}: cooldown", state["cooldown"], 0),
            )
