"""A copy of a run in MLflow, which is an optional extra."""

import importlib
from collections.abc import Mapping
from typing import Any

from sparkdl import mlflow as flavour
from sparkdl.job.recording.streams import Cursor
from sparkdl.job.report.run import flattened
from sparkdl.model import Model
from sparkdl.training.history import History

_STATES = {"running": "RUNNING", "finished": "FINISHED", "stopped": "KILLED", "failed": "FAILED"}
_LONGEST_VALUE = 500  # what every server takes


class Tracker:
    """MLflow finds its server in the usual way, as by `MLFLOW_TRACKING_URI`."""

    def __init__(self, experiment: str) -> None:
        try:
            self._mlflow = importlib.import_module("mlflow")
        except ImportError:
            raise ValueError("output.mlflow needs MLflow: pip install mlflow-skinny") from None
        try:
            self._client = self._mlflow.MlflowClient()
            found = self._client.get_experiment_by_name(experiment)
            self._experiment = (
                found.experiment_id if found else self._client.create_experiment(experiment)
            )
        except Exception as error:  # each kind of store has errors of its own
            raise ValueError(f"output.mlflow: cannot open {experiment!r}: {error}") from error
        self._run: str | None = None

    def begin(
        self, history: History, name: str, configuration: Mapping[str, Any], earlier: str | None
    ) -> str:
        """Goes on with the `earlier` run if MLflow still has it. Returns the run's id."""
        client, entities = self._client, self._mlflow.entities
        run = self._living(earlier) or client.create_run(self._experiment, run_name=name)
        identity = str(run.info.run_id)
        # MLflow can neither forget a point nor change a parameter.
        self._logged = {
            tag: max(point.step for point in client.get_metric_history(identity, tag))
            for tag in run.data.metrics
        }
        fresh = flattened(configuration).items()
        parameters = [
            entities.Param(key, value[:_LONGEST_VALUE])
            for key, value in fresh
            if key not in run.data.params
        ]
        client.log_batch(identity, params=parameters)
        client.update_run(identity, _STATES["running"])
        self._cursor, self._run = Cursor(history), identity
        return identity

    def catch_up(self) -> None:
        if self._run is None:
            return
        with self._cursor.points() as points:
            metrics = [
                self._mlflow.entities.Metric(tag, value, int(point.time * 1000), point.step)
                for point in points
                for tag, value in point.scalars.items()
                if point.step > self._logged.get(tag, 0)
            ]
            if metrics:
                self._client.log_batch(self._run, metrics)

    def log_model(self, model: Model) -> None:
        if self._run is not None:
            flavour.log_model(model, run_id=self._run)

    def end(self, state: str) -> None:
        if self._run is not None:
            self._client.set_terminated(self._run, _STATES[state])

    def _living(self, identity: str | None) -> Any:
        try:
            run = identity and self._client.get_run(identity)
        except self._mlflow.MlflowException as error:
            if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                raise
            return None
        return run if run and run.info.lifecycle_stage == "active" else None
