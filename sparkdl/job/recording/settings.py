"""What a run was asked to do, and with which software."""

import inspect
import platform
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, is_dataclass
from importlib import metadata
from typing import Any

import sparkdl
from sparkdl import losses
from sparkdl._credentials import without_credentials
from sparkdl.job.config import TABLE, Config
from sparkdl.job.schema import known_keys
from sparkdl.optim.config import to_config


def resolved(config: Config) -> dict[str, Any]:
    """The configuration's tables, with `--set` applied, defaults filled in and no credentials."""
    parameters = inspect.signature(sparkdl.fit).parameters
    training = {name: parameters[name].default for name in known_keys()["training"]}
    if (
        config.model.network == TABLE or config.recommender
    ):  # whose own defaults follow from the rows
        training = {}
    training |= config.training
    optimizer = training.pop("optimizer", None)
    tables = {
        "data": dict(config.data),
        "model": {key: value for key, value in config.model if key != "folder"},
        "optimizer": to_config(optimizer) if optimizer else config.optimizer_changes or None,
        "training": training,
        "output": {"dir": config.output, "mlflow": config.mlflow},
    }
    if config.recommender:
        tables["recommender"] = dict(config.recommender)
    return {name: _described(table) for name, table in tables.items()}


def versions() -> dict[str, str]:
    found = {"sparkdl": sparkdl.__version__, "python": platform.python_version()}
    for name in "pyspark", "pyarrow", "numpy":
        with suppress(metadata.PackageNotFoundError):  # spark-submit may bring its own PySpark
            found[name] = metadata.version(name)
    return found | {"platform": platform.platform()}


def _described(value: Any) -> Any:
    if isinstance(value, losses.Loss):
        return losses.to_config(value)
    if is_dataclass(value) and not isinstance(value, type):
        value = asdict(value)
    if isinstance(value, Mapping):
        return {key: _described(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_described(each) for each in value]
    return without_credentials(value) if isinstance(value, str) else value
