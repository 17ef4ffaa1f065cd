"""The one loop. The driver owns all of its state, and the workers only answer."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

import numpy as np

from sparkdl import _checks
from sparkdl.engine.cpu import usable_cores
from sparkdl.engine.plan import Subject
from sparkdl.engine.runner import Runner
from sparkdl.engine.statistics import update_statistics
from sparkdl.exchange import Message
from sparkdl.graph import Array
from sparkdl.model.state import State
from sparkdl.optim import Optimizer
from sparkdl.optim.rate import Rate
from sparkdl.optim.update import Updater
from sparkdl.training.assignment import tables_of
from sparkdl.training.evaluation import evaluate_part
from sparkdl.training.goal import Goal
from sparkdl.training.history import History, Record
from sparkdl.training.progress import Progress
from sparkdl.training.standardizing import standardize
from sparkdl.training.stopping import EarlyStopping, Stopper
from sparkdl.training.team import Team, tally
from sparkdl.training.worker import ROWS_AT_ONCE

Callback = Callable[[Record], object]


class Diverged(FloatingPointError, ValueError):
    """A step whose loss, gradient or new weights are not finite. It is not applied."""


@dataclass(frozen=True)
class Recipe:
    """The arguments of `fit` that the loop itself follows."""

    optimizer: Optimizer
    batch_size: int
    epochs: int
    clip_norm: float | None
    clip_value: float | None
    early_stopping: EarlyStopping | None
    on_step: Callback | None
    on_epoch: Callback | None
    progress: bool

    def directions(self, goal: Goal, validating: bool) -> dict[str, bool]:
        """The figures that can be watched, and whether more is better. Refuses any other."""
        figures = goal.directions()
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


@dataclass
class Totals:
    """An epoch so far. `busy` is each worker's seconds."""

    sums: Array
    busy: Array
    seconds: dict[str, float] = field(
        default_factory=lambda: dict.fromkeys(("data", "compute", "exchange", "update"), 0.0)
    )


class Loop:
    """`state.weights` must be the channel's own buffer, and the team must have started."""

    def __init__(self, state: State, goal: Goal, team: Team, recipe: Recipe) -> None:
        self._state, self._goal, self._team, self._recipe = state, goal, team, recipe
        self._rows = team.parts[0].rows
        self._steps_per_epoch = math.ceil(self._rows / recipe.batch_size)
        self._validating = len(team.parts) > 1
        layout = state.layout
        self._tables = tables_of(layout)
        shapes = [(2, *each.shape) for each in state.graph.inputs]
        subject = Runner(Subject(state.graph, layout, state.weights, None), threads=1).subject
        self._places = subject.record(shapes, training=True)[0].moments

        self.step = 0
        self.history = History(recoveries=team.recoveries)
        self.history.skipped = sum(part.skipped for part in team.parts)
        self.totals = self._no_totals()
        self.rate = Rate(recipe.optimizer.lr, self._steps_per_epoch, recipe.epochs)
        placed: list[Any] = [
            SimpleNamespace(**vars(each), size=each.size, offset=layout.offsets[each.name])
            for each in layout.trainable
        ]
        self.updater = Updater(
            recipe.optimizer,
            placed,
            state.weights,
            team.channel.gradient,
            clip_norm=recipe.clip_norm,
            clip_value=recipe.clip_value,
            threads=usable_cores(),
        )
        rule, directions = recipe.early_stopping, recipe.directions(goal, self._validating)
        self.stopper = Stopper(rule, directions[rule.metric]) if rule else None

    def run(self) -> History:
        recipe, team, stopper = self._recipe, self._team, self.stopper
        standardize(self._state, lambda value: team.ask(do="measure", value=value, weights=True))
        steps = self._steps_per_epoch * recipe.epochs
        progress = Progress(recipe.progress, self.step, steps, recipe.epochs)
        team.on_recovery = lambda record: progress.say(
            f"step {record.step}: recovered in {record.seconds:.1f} s ({record.cause})"
        )
        try:
            while self.step < steps and not (stopper and stopper.done):
                record = self._take_step()
                progress.step(record)
                if recipe.on_step:
                    recipe.on_step(record)
                if self.step % self._steps_per_epoch == 0:
                    record = self._end_epoch()
                    progress.epoch(record)
                    if recipe.on_epoch:
                        recipe.on_epoch(record)
        finally:
            progress.close()
        if stopper and stopper.weights is not None:
            self._state.weights[: len(stopper.weights)] = stopper.weights
        return self.history

    def _take_step(self) -> Record:
        began = time.perf_counter()
        team, count = self._team, len(self._goal.losses)
        team.step = step = self.step + 1
        epoch, index = divmod(self.step, self._steps_per_epoch)
        start = index * self._recipe.batch_size
        stop = min(start + self._recipe.batch_size, self._rows)
        batch: dict[str, Any] = {"epoch": epoch + 1, "start": start, "stop": stop}

        # One loss is divided here, after the sum. Several each need their own divisor before it.
        factors = [1.0]
        if count > 1:
            factors = [1 / n if n else 0 for n in tally(team.ask(do="weigh", **batch)).tolist()]
        replies = team.ask(
            do="step", step=step, factors=factors, **batch, weights=True, summing=True
        )
        answered = time.perf_counter()

        totals = tally(replies)
        sums, moments = totals[: 2 * count].reshape(count, 2), totals[2 * count :]
        loss, lr = self._goal.loss_figures(sums)["loss"], self.rate.at(step)
        rows = {name: team.channel.rows[segment] for name, segment in self._tables.items()}
        divisor = float(sums[0, 1]) if count == 1 else 1.0
        if not (np.isfinite(totals).all() and self.updater.apply(step, lr, divisor, rows)):
            raise Diverged(
                f"training diverged at step {step}: the loss ({loss:g}) or the update is not "
                f"finite at a learning rate of {lr:g}. The model keeps its last finite weights"
            )
        update_statistics(self._state.weights, self._places, moments)
        self.step = step

        ended = time.perf_counter()
        self._count(sums, replies, answered - began, ended - answered)
        figures = {"step": step, "epoch": epoch + 1, "rows": stop - start, "loss": loss, "lr": lr}
        self.history.steps.append(Record(figures | {"seconds": ended - began}))
        return self.history.steps[-1]

    def _count(self, sums: Array, replies: list[Message], waited: float, updating: float) -> None:
        times = [reply.note["seconds"] for reply in replies]
        data, compute = max(times, key=sum)
        totals, seconds = self.totals, self.totals.seconds
        totals.sums += sums
        totals.busy += [sum(pair) for pair in times]
        seconds["data"] += data
        seconds["compute"] += compute
        seconds["exchange"] += waited - data - compute
        seconds["update"] += updating

    def _end_epoch(self) -> Record:
        totals, self.totals = self.totals, self._no_totals()
        figures: dict[str, Any] = {"epoch": self.step // self._steps_per_epoch, "step": self.step}
        figures |= {"rows": self._rows} | self._goal.loss_figures(totals.sums)
        if self._validating:
            at_once = min(ROWS_AT_ONCE, math.ceil(self._recipe.batch_size / len(totals.busy)))
            measured = evaluate_part(self._team, self._goal, 1, at_once)
            figures |= {f"val_{name}": np.asarray(x).tolist() for name, x in measured.items()}
        figures["seconds"] = sum(totals.seconds.values())
        figures |= {f"{name}_seconds": seconds for name, seconds in totals.seconds.items()}
        record = Record(figures | {"slowest_worker": int(totals.busy.argmax())})
        self.history.epochs.append(record)
        self.rate.end_epoch(record)
        if self.stopper:
            self.stopper.observe(record, self._state.weights[: self._state.layout.changing])
        return record

    def _no_totals(self) -> Totals:
        workers = len(self._team.parts[0].sizes)
        return Totals(np.zeros((len(self._goal.losses), 2)), np.zeros(workers))
