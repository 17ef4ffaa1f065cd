"""The one loop. The driver owns all of its state, and the workers only answer."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from typing import Any

import numpy as np

from sparkdl.engine.cpu import usable_cores
from sparkdl.engine.statistics import running_statistics, update_statistics
from sparkdl.exchange import Total
from sparkdl.graph import Array
from sparkdl.model.state import State
from sparkdl.optim.rate import Rate
from sparkdl.optim.slices import SlicedUpdate
from sparkdl.optim.update import Updater
from sparkdl.training.callbacks.callback import Callback
from sparkdl.training.config import TrainConfig
from sparkdl.training.evaluation import evaluate_part
from sparkdl.training.history import History, Record
from sparkdl.training.inputs.standardizing import standardize
from sparkdl.training.signals import Signals
from sparkdl.training.state import PHASES, TrainState
from sparkdl.training.stopping import EarlyStopper
from sparkdl.training.workers.pool import WorkerPool, tally
from sparkdl.training.workers.worker import ROWS_AT_ONCE


class Diverged(FloatingPointError, ValueError):
    """A step whose loss, gradient or new weights are not finite. It is not applied."""


class Loop:
    """`state.weights` must be the channel's own buffer, and the pool must have started."""

    def __init__(
        self,
        state: State,
        pool: WorkerPool,
        config: TrainConfig,
        callbacks: Sequence[Callback],
        signals: Signals,
    ) -> None:
        self._state, self._pool, self._config = state, pool, config
        self._callbacks, self._signals = callbacks, signals
        self._objective, self._rows = config.objective, pool.parts[0].rows
        layout = state.layout
        self._statistics = running_statistics(state.graph)

        placed: list[Any] = [
            SimpleNamespace(**vars(each), size=each.size, offset=layout.offsets[each.name])
            for each in layout.trainable
        ]
        updater = Updater(
            config.optimizer,
            placed,
            state.weights,
            pool.channel.gradient,
            clip_norm=config.clip_norm,
            clip_value=config.clip_value,
            threads=usable_cores(),
        )
        sliced = updater.elementwise and len(pool.channel.slices) > 1
        self._early = SlicedUpdate(updater, pool.channel.slices) if sliced else None
        rule, directions = config.early_stopping, config.directions()
        steps_per_epoch = config.steps_per_epoch(self._rows)
        self.train_state = TrainState(
            state,
            updater,
            Rate(config.optimizer.lr, steps_per_epoch, config.epochs),
            EarlyStopper(rule, directions[rule.metric]) if rule else None,
            History(recoveries=pool.recoveries, skipped=sum(part.skipped for part in pool.parts)),
            steps_per_epoch,
            config.epochs,
            sums=np.zeros((len(config.objective.losses), 2)),
            busy=np.zeros(len(pool.parts[0].sizes)),
            seconds=np.zeros(len(PHASES)),
        )

    def run(self) -> History:
        pool, stopper = self._pool, self.train_state.stopper
        standardize(self._state, lambda value: pool.ask(do="measure", value=value, weights=True))
        pool.step, pool.on_recovery = self.train_state.step, self._recovered
        with self._signals, ExitStack() as stack:
            for callback in self._callbacks:
                stack.enter_context(_following(callback, self.train_state))
            self._train()
        # Only now, since a checkpoint must hold the last weights for more epochs to go on from.
        if stopper and stopper.weights is not None:
            self._state.weights[: len(stopper.weights)] = stopper.weights
        return self.train_state.history

    def _train(self) -> None:
        at = self.train_state
        while at.epoch < at.epochs and not (at.stopper and at.stopper.done):
            if not at.epoch_is_due:  # a resumed run may have only the validation left to do
                record = self._take_step()
                for callback in self._callbacks:
                    callback.on_step(record)
            if at.epoch_is_due:
                record = self._end_epoch()
                for callback in self._callbacks:
                    callback.on_epoch(record)

    def _recovered(self, record: Record) -> None:
        for callback in self._callbacks:
            callback.on_recovery(record)

    def _take_step(self) -> Record:
        began = time.perf_counter()
        pool, at, terms = self._pool, self.train_state, self._objective.terms
        count = len(terms)
        pool.step = step = at.step + 1
        epoch, index = divmod(at.step, at.steps_per_epoch)
        start = index * self._config.batch_size
        stop = min(start + self._config.batch_size, self._rows)
        batch: dict[str, Any] = {"epoch": epoch + 1, "start": start, "stop": stop}

        # One loss is divided here, after the sum. Several each need their own divisor before it.
        factors, lr, early = [1.0], at.rate.at(step), self._early
        if early:
            early.expect(step, lr, terms[0].weight if count == 1 else None)
        with self._signals.between_steps():
            if count > 1:
                weighed = tally(pool.ask(do="weigh", **batch)).tolist()
                factors = [x.weight / n if n else 0 for x, n in zip(terms, weighed, strict=True)]
            total = pool.take_step({"step": step, "factors": factors, **batch}, early)
        answered = time.perf_counter()

        sums, moments = total.tally[: 2 * count].reshape(count, 2), total.tally[2 * count :]
        loss = self._objective.loss_figures(sums)["loss"]
        divisor = float(sums[0, 1]) / terms[0].weight if count == 1 else 1.0
        at.whole = False
        if not np.isfinite(total.tally).all() or not (
            early.finish(total.rows)
            if early and pool.channel.overlaps
            else at.updater.apply(step, lr, divisor, total.rows)
        ):
            raise Diverged(
                f"training diverged at step {step}: the loss ({loss:g}) or the update is not "
                f"finite at a learning rate of {lr:g}. The model keeps its last finite weights"
            )
        update_statistics(self._state.weights, self._state.layout, self._statistics, moments)

        ended = time.perf_counter()
        self._count(sums, total, answered - began, ended - answered)
        figures = {"step": step, "epoch": epoch + 1, "rows": stop - start, "loss": loss, "lr": lr}
        at.history.steps.append(Record(figures | {"seconds": ended - began}))
        at.step, at.whole = step, True
        return at.history.steps[-1]

    def _count(self, sums: Array, total: Total, waited: float, updating: float) -> None:
        data, compute = total.seconds
        self.train_state.sums += sums
        self.train_state.busy[total.worker] += data + compute
        self.train_state.seconds += data, compute, waited - data - compute, updating

    def _end_epoch(self) -> Record:
        at = self.train_state
        figures: dict[str, Any] = {"epoch": at.epoch + 1, "step": at.step, "rows": self._rows}
        figures |= self._objective.loss_figures(at.sums)
        if self._config.validating:
            at_once = math.ceil(self._config.batch_size / len(at.busy))
            if not self._objective.of_pairs:  # whose loss grows with the rows that it compares
                at_once = min(ROWS_AT_ONCE, at_once)
            with self._signals.between_steps():
                measured = evaluate_part(self._pool, self._objective, 1, at_once)
            figures |= {f"val_{name}": np.asarray(x).tolist() for name, x in measured.items()}
        record = Record(figures | at.timing())

        at.whole = False
        at.history.epochs.append(record)
        at.rate.end_epoch(record)
        if at.stopper:
            at.stopper.observe(record, self._state.weights[: self._state.layout.changing])
        loss = record.get("val_loss", record.loss)
        at.merit = at.stopper.merit(record) if at.stopper else -loss
        at.sums[...] = at.busy[...] = at.seconds[...] = 0
        at.epoch, at.whole = at.epoch + 1, True
        return record


@contextmanager
def _following(callback: Callback, train_state: TrainState) -> Iterator[None]:
    callback.on_train_begin(train_state)
    try:
        yield
    except BaseException as error:
        callback.on_train_end(error)
        raise
    callback.on_train_end(None)
