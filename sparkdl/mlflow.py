"""An MLflow flavour. `mlflow.pyfunc.load_model` opens its models, which then score pandas frames.

MLflow is an optional extra: `pip install mlflow-skinny`.
"""

import importlib
import os
import tempfile
from pathlib import Path
from typing import Any

from sparkdl import _checks
from sparkdl._version import VERSION
from sparkdl.model import Model, load, state_of
from sparkdl.tables import predict
from sparkdl.tabular.predictions import Predictions

__all__ = ["load_model", "log_model", "save_model"]

_FLAVOUR, _FOLDER = "sparkdl", "model"


def save_model(model: Model, path: str | os.PathLike[str], **options: Any) -> None:
    """Write an MLflow model in a new local folder. `options` are MLflow's `signature` and
    `metadata`."""
    mlflow, folder = _mlflow(), Path(path)
    state_of(model)
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise ValueError(f"path: expected a new or empty folder, got {str(path)!r}")
    described = options.pop("mlflow_model", None) or mlflow.models.Model()
    _checks.known_keywords("save_model", options, ("signature", "metadata"))
    for name, value in options.items():
        setattr(described, name, value)
    model.save(folder / _FOLDER)
    (folder / "requirements.txt").write_text(f"mlflow-skinny\nsparkdl-train=={VERSION}\n")
    described.add_flavor(_FLAVOUR, sparkdl_version=VERSION, data=_FOLDER)
    mlflow.pyfunc.add_to_model(described, loader_module=__name__, data=_FOLDER)
    described.save(str(folder / "MLmodel"))


def log_model(
    model: Model, name: str = "model", *, run_id: str | None = None, **options: Any
) -> Any:
    """Log it to that run, or to the active one. Returns MLflow's `ModelInfo`, whose `model_uri`
    loads it."""
    mlflow = _mlflow()
    run_id = run_id or (mlflow.active_run() or mlflow.start_run()).info.run_id
    described = mlflow.models.Model(artifact_path=name, run_id=run_id)
    with tempfile.TemporaryDirectory() as folder:
        save_model(model, folder, mlflow_model=described, **options)
        mlflow.MlflowClient().log_artifacts(run_id, folder, name)
    return described.get_model_info()


def load_model(model_uri: str) -> Model:
    """The `sparkdl.Model` itself."""
    with tempfile.TemporaryDirectory() as folder:
        found = _mlflow().artifacts.download_artifacts(model_uri, dst_path=folder)
        return load(Path(found, _FOLDER))


class _PyFunc:
    def __init__(self, model: Model) -> None:
        self._model = model

    def get_raw_model(self) -> Model:
        return self._model

    def predict(self, data: Any, params: Any = None) -> Any:
        """A frame gives a frame of the columns that `predict` adds. An array gives the outputs."""
        if not hasattr(data, "assign"):
            return self._model.predict(data)
        names = Predictions.of(state_of(self._model)).names
        return predict(self._model, data.drop(columns=names, errors="ignore"))[names]


def _load_pyfunc(path: str) -> _PyFunc:
    return _PyFunc(load(path))


def _mlflow() -> Any:
    try:
        return importlib.import_module("mlflow")
    except ImportError:
        raise ImportError("sparkdl.mlflow needs MLflow: pip install mlflow-skinny") from None
