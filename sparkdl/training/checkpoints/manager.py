"""When a fit writes checkpoints, and how it takes one up."""

import copy
import math
import time
import warnings
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from sparkdl._storage import Location
from sparkdl._version import VERSION
from sparkdl.engine import cpu
from sparkdl.graph import Array
from sparkdl.model.state import State
from sparkdl.optim.rate import Rate
from sparkdl.training.assignment import Assignment
from sparkdl.training.checkpoints import identity
from sparkdl.training.checkpoints.directory import Directory
from sparkdl.training.checkpoints.format import Checkpoint, Manifest
from sparkdl.training.checkpoints.journal import Journal, recall
from sparkdl.training.history import Record
from sparkdl.training.position import Position
from sparkdl.training.recipe import Recipe
from sparkdl.training.source import Placement
from sparkdl.training.team import Team
from sparkdl.training.watch import WATCH

PAUSES = (0.2, 1.0)  # seconds before each further attempt at a write


@dataclass(frozen=True)
class Resumed(Placement):
    """A checkpoint fixes the shards, however many slots there are to serve them."""

    shards: int

    def workers_on(self, slots: int) -> int:
        return self.shards


class Keeper:
    """A fit calls `find`, `load_weights`, `accept` and `keeping`, in that order."""

    def __init__(self, location: Location, every: int | None, recipe: Recipe) -> None:
        self._every, self._recipe = every, recipe
        self._found: Checkpoint | None = None
        self._best: dict[str, Any] = {}
        self._saved = (0, 0)
        self._writing: Future[None] | None = None
        try:
            self._directory = Directory(location)
            self._directory.check_writable()
        except OSError as error:
            raise ValueError(f"checkpoint_dir: expected a place to write to: {error}") from None

    def find(self, assignment: Assignment, placement: Placement) -> Placement:
        """Look for a checkpoint to resume from. Returns the placement to go on with."""
        self._settings = identity.settings_of(assignment, self._recipe)

        def objection(saved: Manifest) -> str | None:
            return self._refusal(
                saved.settings | {"number of workers": saved.workers},
                self._settings | {"number of workers": placement.workers or saved.workers},
            )

        watch = WATCH.get()
        self._found = None if watch and watch.afresh else self._directory.resume(objection)
        if self._found is None:
            return placement
        return Resumed(**vars(placement), shards=self._found.manifest.workers)

    def load_weights(self, state: State, weights: Array) -> None:
        """Puts a checkpoint's in `weights`. The model keeps its own until the data is accepted."""
        if self._found is None:
            return
        resumed, arrays = copy.copy(state), self._found.arrays
        resumed.weights = weights
        with self._resuming():
            resumed.load({name: arrays.get(name) for name in resumed.arrays()}, strict=True)
        if refusal := self._refusal(identity.frozen_of(resumed), identity.frozen_of(state)):
            raise ValueError(refusal)

    def accept(self, assignment: Assignment, team: Team) -> None:
        self._team, self._data = team, identity.data_of(assignment, team)
        if self._found is None:
            return
        saved, epochs = self._found.manifest, self._recipe.epochs
        if refusal := self._refusal(
            saved.data | {"number of workers": saved.workers},
            {"number of workers": len(team.arithmetic)} | self._data,
        ):
            raise ValueError(refusal)
        per_epoch = self._recipe.steps_per_epoch(team.parts[0].rows)
        if saved.step > per_epoch * epochs:
            raise ValueError(
                f"epochs: expected at least the {math.ceil(saved.step / per_epoch)} that the "
                f"checkpoint in {self._directory} has reached, got {epochs}"
            )
        if saved.step < per_epoch * epochs and saved.arithmetic != self._arithmetic():
            self._warn("had another version, instruction set or thread count: last bits may differ")
        before, now = (
            Rate(self._recipe.optimizer.lr, per_epoch, n) for n in (saved.epochs, epochs)
        )
        if before.at(saved.step) != now.at(saved.step):
            self._warn(
                f"followed a schedule that spans {saved.epochs} epochs. The rest follows one that "
                f"spans {epochs}, so the result is not that of one unbroken run"
            )

    @contextmanager
    def keeping(self, position: Position) -> Iterator[None]:
        """Restores `position`, and however the block ends, leaves its last whole step written."""
        self._position = position
        self._journal = self._restore(self._found) if self._found else Journal(position.history)
        self._found = None
        with ThreadPoolExecutor(1, "sparkdl-checkpoints") as self._writer:
            try:
                yield
            except BaseException as cause:
                try:
                    self.flush()
                except OSError as error:  # the caller is owed the first exception
                    warnings.warn(f"{error} (while leaving on {cause!r})", stacklevel=2)
                raise
            self.flush()

    def after_step(self) -> None:
        position = self._position
        if position.step % (self._every or position.steps_per_epoch) == 0:
            self._save()
        if self._writing and self._writing.done():
            self._wait()

    def flush(self) -> None:
        self._save()
        self._wait()

    def _restore(self, checkpoint: Checkpoint) -> Journal:
        saved, history = checkpoint.manifest, self._position.history
        with self._resuming():
            self._position.restore(
                saved.step, saved.epoch, saved.rate, saved.stopping, checkpoint.arrays
            )
        earlier, fault = recall(saved.history, self._directory.page)
        if fault:
            self._warn(f"has lost the beginning of its history: {fault}")
        journal = Journal(history, saved.history, earlier)
        history.steps[:0], history.epochs[:0] = earlier.steps, earlier.epochs
        history.recoveries[:0] = earlier.recoveries
        self._best, self._saved = saved.best, (saved.step, saved.epoch)
        return journal

    def _save(self) -> None:
        """Training waits for the last write to end, so that there is one copy of the state."""
        position = self._position
        if not position.whole or self._saved == (position.step, position.epoch):
            return
        self._wait()
        figure = position.merit
        if math.isfinite(figure) and figure > self._best.get("figure", -math.inf):
            self._best = {"step": position.step, "figure": figure}
        manifest = Manifest(
            step=position.step,
            epoch=position.epoch,
            epochs=self._recipe.epochs,
            workers=len(self._team.arithmetic),
            settings=self._settings,
            data=self._data,
            arithmetic=self._arithmetic(),
            rate=position.rate.state(),
            stopping=position.stopper.state() if position.stopper else {},
            best=self._best,
            history={},
        )
        arrays = {name: array.copy() for name, array in position.arrays().items()}
        self._writing = self._writer.submit(self._write, manifest, arrays, self._journal.news())
        self._saved = (position.step, position.epoch)

    def _arithmetic(self) -> list[str]:
        """The driver's instruction set counts too, since the optimizer runs on it."""
        driver = f"version {VERSION}, driver on {cpu.instruction_set()}"
        return [f"{each}, {driver}" for each in self._team.arithmetic]

    def _wait(self) -> None:
        writing, self._writing = self._writing, None
        if writing:
            writing.result()

    def _write(
        self, manifest: Manifest, arrays: dict[str, Array], news: dict[str, list[Record]]
    ) -> None:
        self._journal.add(news)
        try:
            self._add(manifest, arrays)
        finally:
            arrays.clear()  # the thread holds its arguments a moment longer than training waits

    def _add(self, manifest: Manifest, arrays: dict[str, Array]) -> None:
        for pause in (*PAUSES, None):
            try:
                page = self._journal.newest_page(self._directory.add_page)
                return self._directory.add(Checkpoint(replace(manifest, history=page), arrays))
            except OSError as error:
                if pause is None:
                    raise OSError(
                        f"cannot write the checkpoint of step {manifest.step} in "
                        f"{self._directory}, whose earlier ones are intact: {error}"
                    ) from error
                time.sleep(pause)
        return None

    def _refusal(self, saved: dict[str, Any], given: dict[str, Any]) -> str | None:
        if not (differences := identity.differences(saved, given)):
            return None
        return (
            f"checkpoint_dir: {self._directory} holds a checkpoint of another run, which is left "
            f"as it is: {'; '.join(differences)}. Repeat that run's call, or choose another folder"
        )

    @contextmanager
    def _resuming(self) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            raise ValueError(f"cannot resume from {self._directory}: {error}") from None

    def _warn(self, remark: str) -> None:
        warnings.warn(f"the checkpoint in {self._directory} {remark}", stacklevel=2)
