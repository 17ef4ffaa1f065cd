"""One start of a run, from taking over its directory to its final status."""

import sys
import time
import traceback
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from types import TracebackType
from typing import Any

import sparkdl
from sparkdl._credentials import without_credentials
from sparkdl.api import source_of
from sparkdl.job import report
from sparkdl.job.failures import cause_of
from sparkdl.job.recording import findings
from sparkdl.job.recording.log_writer import LogWriter
from sparkdl.job.recording.previous_run import PreviousRun
from sparkdl.job.recording.process_hooks import exiting_on_sigterm, repeating, warnings_also_to
from sparkdl.job.recording.settings import versions
from sparkdl.job.recording.status import RunStatus
from sparkdl.job.recording.tracking import Tracker
from sparkdl.job.run_directory import FINDINGS, SETTINGS, STATUS, STOP, RunDirectory
from sparkdl.losses import Loss
from sparkdl.model import state_of
from sparkdl.training import driver
from sparkdl.training.callbacks.callback import Callback
from sparkdl.training.checkpoints.directory import CheckpointDirectory
from sparkdl.training.checkpoints.manager import CheckpointMismatch
from sparkdl.training.config import TrainConfig
from sparkdl.training.history import History, Record
from sparkdl.training.inputs.source import Source
from sparkdl.training.state import TrainState

SECONDS_BETWEEN_BEATS = 2.0
SECONDS_BETWEEN_REPORTS = 10.0
REPORTING_SHARE = 0.005  # of the time, at most: a long run's report is refreshed less often


class _Stopped(Exception):
    """Leaves the fit, which writes a checkpoint on its way out."""


class RunRecorder(Callback):
    """The run is `running` inside the block, and however that ends is its state afterwards.

    Training pays for one test of a flag in each step. One thread keeps the status fresh, and
    another writes the rest, so that a slow store does not pass for a vanished driver.
    """

    def __init__(
        self,
        directory: RunDirectory,
        configuration: Mapping[str, Any],
        overwrite: bool = False,
        experiment: str | None = None,
    ) -> None:
        self._directory, self._overwrite = directory, overwrite
        self._settings: dict[str, Any] = {"configuration": configuration, "versions": versions()}
        self._tracker = None if experiment is None else Tracker(experiment)
        self._stop_requested = False
        self._troubles: set[str] = set()
        self._pause, self._reported = SECONDS_BETWEEN_REPORTS, -float("inf")

    def __enter__(self) -> "RunRecorder":
        try:
            self._move_in()
        except OSError as error:
            reason = error.strerror or error
            raise ValueError(f"output.dir: cannot write to {self._directory}: {reason}") from None
        self._log.say(f"started, with sparkdl {sparkdl.__version__}")
        self._beating, self._writing = ExitStack(), ExitStack()
        self._beating.enter_context(repeating(self._beat, SECONDS_BETWEEN_BEATS))
        self._writing.enter_context(repeating(self._write, SECONDS_BETWEEN_BEATS))
        self._writing.enter_context(exiting_on_sigterm())
        self._writing.enter_context(warnings_also_to(self._log.say))
        return self

    def __exit__(
        self, kind: object, error: BaseException | None, trace: TracebackType | None
    ) -> bool:
        with self._beating:
            self._writing.close()
            status = self._conclude(error)
        self._log.close()
        if error is None:
            self._directory.write_document(STATUS, status)
        else:
            with self._sparing("write the status"):  # the caller is owed the first exception
                self._directory.write_document(STATUS, status)
        with self._sparing("remove the request to stop"):
            self._directory.folder.remove(STOP)
        self.status = status
        return isinstance(error, _Stopped)

    def train(
        self, model: sparkdl.Model, data: Any, validation: Any = None, **arguments: Any
    ) -> list[Loss]:
        """Takes the arguments of `fit`. Then saves the model and analyzes its predictions. Returns
        the losses, with each function traced."""
        directory = self._directory
        arguments.setdefault("checkpoint_dir", directory.checkpoints)
        config = TrainConfig.of(model, validation is not None, **arguments)
        self._findings: dict[str, Any] = {}
        with self._sparing("time the layers"):
            self._findings |= findings.layer_times(model)
        source = source_of(data, validation, config.columns)
        config = config.traced(state_of(model), source)
        history = self._fit(model, source, config)
        model.save(directory.model)
        if self._tracker:
            with self._sparing("log the model to MLflow"):
                self._tracker.log_model(model)
        examined = data if validation is None else validation
        with self._sparing("measure the columns' importance"):
            self._findings |= findings.importance(model, examined)
        with self._sparing("examine the predictions"):
            self._findings |= findings.predictions(model, examined, config, history.epochs[-1].rows)
        return config.objective.losses

    def _fit(self, model: sparkdl.Model, source: Source, config: TrainConfig) -> History:
        ours = config.checkpoint_dir == self._directory.checkpoints
        config = replace(config, resume=not (self._overwrite and ours))
        try:
            return driver.train(model, source, config, [self])
        except CheckpointMismatch as mismatch:
            if not ours:
                raise
            raise ValueError(  # A job's user made no call, and named no checkpoint_dir.
                f"{mismatch.reason}\nTo start again, pass --overwrite. "
                "To keep both runs, --set output.dir=FOLDER."
            ) from None

    def _move_in(self) -> None:
        directory = self._directory
        training = self._settings["configuration"].get("training") or {}
        self._previous = PreviousRun(
            directory, self._overwrite, bool(training.get("checkpoint_dir"))
        )
        self._status, self._log = RunStatus(self._previous.earlier_status), LogWriter(directory)
        directory.folder.remove(STOP)
        directory.write_document(STATUS, self._status.document())
        if not self._previous.earlier_settings:
            directory.write_document(SETTINGS, self._settings)

    def on_train_begin(self, train_state: TrainState) -> None:
        """Only now is the job accepted, so only now are an earlier run's files touched."""
        history, step = train_state.history, train_state.step
        self._previous.check_start(step)
        directory, self._train_state = self._directory, train_state
        if self._overwrite:
            CheckpointDirectory(directory.checkpoints).discard()
        if self._tracker:
            earlier = self._previous.earlier_settings.get("mlflow_run") if step else None
            with self._sparing("log to MLflow"):
                self._settings["mlflow_run"] = earlier
                self._settings["mlflow_run"] = self._tracker.begin(
                    history, directory.name, self._settings["configuration"], earlier
                )
        directory.write_document(SETTINGS, self._settings)
        directory.write_document(FINDINGS, self._findings)
        self._log.follow(history)
        self._status.begin(history, step, train_state.last_step)

    def on_log(self, line: str) -> None:
        self._log.say(line)

    def on_step(self, record: Record) -> None:
        if self._stop_requested:
            raise _Stopped

    def _beat(self) -> None:
        with self._sparing("write the status"):
            self._stop_requested |= self._directory.read(STOP) is not None
            self._directory.write_document(STATUS, self._status.document())

    def _write(self) -> None:
        with self._sparing("write the records"):
            self._log.catch_up()
        if (began := time.monotonic()) - self._reported >= self._pause:
            worked = time.thread_time()
            self._publish(self._status.document())
            worked = time.thread_time() - worked
            self._pause = max(SECONDS_BETWEEN_REPORTS, worked / REPORTING_SHARE)
            self._reported = began

    def _publish(self, status: dict[str, Any]) -> None:
        history = self._status.history
        with self._sparing("write the records"):
            self._log.publish()
            if history is not None:
                so_far = findings.first_epoch(self._train_state)
                self._directory.write_document(FINDINGS, self._findings | so_far)
        if history is not None or not self._previous.was_finished:
            with self._sparing("write the report"):
                report.refresh(self._directory, status, history, self._pause)
        if self._tracker:
            with self._sparing("log to MLflow"):
                self._tracker.catch_up()

    def _conclude(self, error: BaseException | None) -> dict[str, Any]:
        state, cause = _outcome(error)
        if state == "failed" and not isinstance(error, ValueError | OSError):
            self._log.say("".join(traceback.format_exception(error)).rstrip())
        self._log.say(f"{state}: {cause}" if cause else state)
        status = self._status.document(state, cause)
        refused = self._previous.was_stopped and isinstance(error, ValueError)
        if self._status.history is None and (self._previous.was_finished or refused):
            status = self._previous.earlier_status  # whose run is as it was
        self._publish(status)
        if self._tracker:
            with self._sparing("log to MLflow"):
                self._tracker.end(state)
        return status

    @contextmanager
    def _sparing(self, chore: str) -> Iterator[None]:
        """Hours of training are not given up for a chore. Each kind of trouble is told once."""
        try:
            yield
        except Exception as error:
            if chore not in self._troubles:
                self._troubles.add(chore)
                line = without_credentials(f"warning: could not {chore}: {error}")
                self._log.say(line)
                print(line, file=sys.stderr)


def _outcome(error: BaseException | None) -> tuple[str, str | None]:
    if error is None:
        return "finished", None
    if isinstance(error, _Stopped):
        return "stopped", "asked to stop"
    if isinstance(error, KeyboardInterrupt | SystemExit):
        return "stopped", "terminated" if isinstance(error, SystemExit) else "interrupted"
    return "failed", without_credentials(cause_of(error)[0][:4000])
