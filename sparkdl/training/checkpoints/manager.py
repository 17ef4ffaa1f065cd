"""When a fit writes checkpoints, and how it takes one up."""

import copy
import math
import time
import warnings
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from sparkdl._storage import Location
from sparkdl._version import VERSION
from sparkdl.engine import cpu
from sparkdl.graph import Array
from sparkdl.model.state import State
from sparkdl.optim.rate import Rate
from sparkdl.training.callbacks.callback import Callback
from sparkdl.training.checkpoints import identity
from sparkdl.training.checkpoints.directory import CheckpointDirectory
from sparkdl.training.checkpoints.format import Checkpoint, Manifest
from sparkdl.training.checkpoints.journal import Journal, recall
from sparkdl.training.config import TrainConfig
from sparkdl.training.history import Record
from sparkdl.training.state import TrainState
from sparkdl.training.workers.channel import Placement
from sparkdl.training.workers.pool import WorkerPool
from sparkdl.training.workers.spec import WorkerSpec

PAUSES = (0.2, 1.0)  # seconds before each further attempt at a write


class CheckpointMismatch(ValueError):
    """The folder holds another run's checkpoint. `reason` says how they differ, with no remedy."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason

    def __str__(self) -> str:
        return f"checkpoint_dir: {self.reason} Repeat that run's call, or choose another folder"


class CheckpointManager(Callback):
    """Before the loop, a fit resumes by `find`, `load_weights`, `accept` and `restore`, in that
    order. From then on this is a callback, which leaves the last whole step written."""

    def __init__(self, location: Location, config: TrainConfig) -> None:
        self._config = config
        self._found: Checkpoint | None = None
        self._best: dict[str, Any] = {}
        self._saved = (0, 0)
        self._sharded = config.placement.shards is not None
        self._writing: Future[None] | None = None
        try:
            self._directory = CheckpointDirectory(location)
            self._directory.check_writable()
        except OSError as error:
            raise ValueError(f"checkpoint_dir: expected a place to write to: {error}") from None

    def find(self, spec: WorkerSpec) -> Placement:
        """Look for a checkpoint to resume from. Returns the placement to go on with."""
        placement = self._config.placement
        self._settings = identity.settings_of(spec, self._config)

        def objection(saved: Manifest) -> CheckpointMismatch | None:
            count = f"number of {'shards' if placement.shards or saved.sharded else 'workers'}"
            given = placement.shards or (None if saved.sharded else placement.workers)
            return self._refusal(
                identity.saved_settings(saved, spec)[0] | {count: saved.workers},
                self._settings | {count: given or saved.workers},
            )

        self._found = self._directory.resume(objection) if self._config.resume else None
        if self._found is None:
            return placement
        self._sharded |= self._found.manifest.sharded
        return replace(placement, shards=self._found.manifest.workers)

    def load_weights(self, state: State, weights: Array) -> None:
        """Puts a checkpoint's in `weights`. The model keeps its own until the data is accepted."""
        if self._found is None:
            return
        resumed, arrays = copy.copy(state), self._found.arrays
        names = {*arrays, *state.arrays()}
        shapes = [identity.shapes_of(each, names) for each in (arrays, state.arrays())]
        if self._found.manifest.version == 1 and (refusal := self._refusal(*shapes)):
            raise refusal
        resumed.weights = weights
        with self._resuming():
            resumed.load({name: arrays.get(name) for name in resumed.arrays()}, strict=True)
        if refusal := self._refusal(identity.frozen_of(resumed), identity.frozen_of(state)):
            raise refusal

    def accept(self, spec: WorkerSpec, pool: WorkerPool) -> None:
        self._pool, self._data = pool, identity.data_of(spec, pool)
        if self._found is None:
            return
        saved, epochs = self._found.manifest, self._config.epochs
        if refusal := self._refusal(saved.data, self._data):
            raise refusal
        per_epoch = self._config.steps_per_epoch(pool.parts[0].rows)
        if saved.step > per_epoch * epochs:
            raise ValueError(
                f"epochs: expected at least the {math.ceil(saved.step / per_epoch)} that the "
                f"checkpoint in {self._directory} has reached, got {epochs}"
            )
        if identity.saved_settings(saved, spec)[1]:
            self._warn("is the first release's: only its arrays show that it has this network")
        if saved.step < per_epoch * epochs and saved.arithmetic != self._arithmetic():
            self._warn(
                "had another version or instruction set, or compression on other workers: "
                "last bits may differ"
            )
        before, now = (
            Rate(self._config.optimizer.lr, per_epoch, n) for n in (saved.epochs, epochs)
        )
        if before.at(saved.step) != now.at(saved.step):
            self._warn(
                f"followed a schedule that spans {saved.epochs} epochs. The rest follows one that "
                f"spans {epochs}, so the result is not that of one unbroken run"
            )

    def restore(self, train_state: TrainState) -> None:
        self._train_state = train_state
        self._journal = self._restore(self._found) if self._found else Journal(train_state.history)
        self._found = None

    def on_train_begin(self, train_state: TrainState) -> None:
        self._writer = ThreadPoolExecutor(1, "sparkdl-checkpoints")

    def on_step(self, record: Record) -> None:
        if not self._train_state.epoch_is_due:  # an epoch's last step is saved with its record
            self._save_if_due()

    def on_epoch(self, record: Record) -> None:
        self._save_if_due()

    def on_train_end(self, error: BaseException | None) -> None:
        with self._writer:
            try:
                self.flush()
            except OSError as failure:
                if error is None:
                    raise
                # The caller is owed the first exception.
                warnings.warn(f"{failure} (while leaving on {error!r})", stacklevel=2)

    def flush(self) -> None:
        self._save()
        self._wait()

    def _restore(self, checkpoint: Checkpoint) -> Journal:
        saved, history = checkpoint.manifest, self._train_state.history
        with self._resuming():
            self._train_state.restore(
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

    def _save_if_due(self) -> None:
        train_state = self._train_state
        if train_state.step % (self._config.checkpoint_every or train_state.steps_per_epoch) == 0:
            self._save()
        if self._writing and self._writing.done():
            self._wait()

    def _save(self) -> None:
        """Training waits for the last write to end, so that there is one copy of the state."""
        train_state = self._train_state
        if not train_state.whole or self._saved == (train_state.step, train_state.epoch):
            return
        self._wait()
        figure = train_state.merit
        if math.isfinite(figure) and figure > self._best.get("figure", -math.inf):
            self._best = {"step": train_state.step, "figure": figure}
        manifest = Manifest(
            step=train_state.step,
            epoch=train_state.epoch,
            epochs=self._config.epochs,
            workers=len(self._pool.arithmetic),
            settings=self._settings,
            data=self._data,
            arithmetic=self._arithmetic(),
            rate=train_state.rate.state(),
            stopping=train_state.stopper.state() if train_state.stopper else {},
            best=self._best,
            history={},
            sharded=self._sharded,
        )
        arrays = {name: array.copy() for name, array in train_state.arrays().items()}
        self._writing = self._writer.submit(self._write, manifest, arrays, self._journal.news())
        self._saved = (train_state.step, train_state.epoch)

    def _arithmetic(self) -> list[str]:
        """The driver's instruction set counts too, since the optimizer runs on it."""
        driver = f"version {VERSION}, driver on {cpu.instruction_set()}"
        return [f"{each}, {driver}" for each in self._pool.arithmetic]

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

    def _refusal(self, saved: dict[str, Any], given: dict[str, Any]) -> CheckpointMismatch | None:
        if not (differences := identity.differences(saved, given)):
            return None
        return CheckpointMismatch(
            f"{self._directory} holds a checkpoint of another run, which is left as it is: "
            f"{'; '.join(differences)}."
        )

    @contextmanager
    def _resuming(self) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            raise ValueError(f"cannot resume from {self._directory}: {error}") from None

    def _warn(self, remark: str) -> None:
        warnings.warn(f"the checkpoint in {self._directory} {remark}", stacklevel=2)
