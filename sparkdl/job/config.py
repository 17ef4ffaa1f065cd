"""A job's configuration: every key checked and every path resolved, before Spark starts."""

import glob
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sparkdl import _checks, losses
from sparkdl._locations import is_uri
from sparkdl._losses.built_in import BUILT_IN
from sparkdl.job.document import read_document
from sparkdl.job.schema import DataSection, ModelSection, RecommenderSection, validate
from sparkdl.optim.config import from_config as optimizer_from_config

TABLE = "table"  # as a network's name, the one of `fit_table`


class ModelConfig(ModelSection, frozen=True):
    folder: Path  # what a path in `network` is relative to


@dataclass(frozen=True)
class Config:
    data: DataSection  # with its paths made absolute
    model: ModelConfig
    training: dict[str, Any]  # keyword arguments of `fit`, with the optimizer
    output: str  # the run directory: an absolute path, or a URI
    mlflow: str | None  # the experiment to log to
    relative_places: dict[str, str]  # those that the job writes to, by key, as they were given
    escape_formulas: bool  # in the CSV files that `predict` writes
    layer: str | None  # whose output `predict` writes, in place of the network's
    probabilities: bool  # whether `predict` adds each class's
    plain_numbers: bool  # whether it writes an output of one value as a number, and not a list
    optimizer_changes: dict[str, Any]  # to the one that a table's network gets
    recommender: RecommenderSection | None  # with its path made absolute


def load_config(path: Path, overrides: Sequence[str] = ()) -> Config:
    folder = path.absolute().parent
    with _prefixed(f"{path}: "):
        document = read_document(path, overrides)
        tables = validate(document)
        data, output = tables.data, tables.output
        training = _training(tables.training.given(), folder)
        changes = {}
        if tables.model.network == TABLE and "name" not in (tables.optimizer or {}):
            changes = tables.optimizer or {}
        elif tables.optimizer is not None:
            training["optimizer"] = optimizer_from_config(tables.optimizer)
        if tables.model.network == TABLE and "features" not in data.given():
            data = data.model_copy(update={"features": (("*",),)})
        sources = {"train": data.train, "validation": data.validation}
        return Config(
            data.model_copy(update={key: locate(at, folder) for key, at in sources.items() if at}),
            ModelConfig(**{"seed": training.get("seed", 0)} | tables.model.given(), folder=folder),
            training,
            _place_to_write("output.dir", output.dir, folder),
            output.mlflow,
            _relative_places(document),
            output.escape_formulas,
            output.layer,
            output.probabilities,
            output.plain_numbers,
            changes,
            _located(tables.recommender, folder),
        )


def _located(table: RecommenderSection | None, folder: Path) -> RecommenderSection | None:
    return table and table.model_copy(update={"items": table.items and locate(table.items, folder)})


def locate(location: str, folder: Path) -> str:
    """A path made absolute. A URI or a table's name stays as it is."""
    if not _is_path(location):
        return location
    return os.path.abspath(folder / os.path.expanduser(location))


def require_existing(key: str, location: str) -> None:
    """Refuses a local path that is not there, without the wait for Spark to start."""
    on_this_machine = _is_path(location) and "SPARK_REMOTE" not in os.environ
    if on_this_machine and not os.path.exists(location) and not any(glob.iglob(location)):
        path = Path(location)
        beside = os.listdir(path.parent) if path.parent.is_dir() else []
        raise ValueError(f"{key}: there is no {location}{_checks.nearest(path.name, beside)}")


def _is_path(location: str) -> bool:
    return not (is_uri(location) or location.startswith(("table:", "file:")))


def _training(table: dict[str, Any], folder: Path) -> dict[str, Any]:
    arguments = dict(table)
    if "loss" in table:
        with _prefixed("[training] "):
            loss = table["loss"]
            arguments["loss"] = [*map(_loss, loss)] if isinstance(loss, list) else _loss(loss)
    if "checkpoint_dir" in table:
        place = table["checkpoint_dir"]
        arguments["checkpoint_dir"] = _place_to_write("training.checkpoint_dir", place, folder)
    return arguments


def _loss(config: Any) -> Any:
    """Any other name waits: it is a function's, or the network's file may register it."""
    name = config.get("name") if isinstance(config, dict) else config
    waits = isinstance(name, str) and name not in BUILT_IN
    return config if waits else losses.from_config(config)


def _place_to_write(key: str, place: str, folder: Path) -> str:
    location = locate(place, folder)
    if not (_is_path(location) or is_uri(location)):
        _checks.refuse(key, "a path, or a URI such as s3://bucket/run", location)
    return location


def _relative_places(document: dict[str, Any]) -> dict[str, str]:
    places = {
        "output.dir": document["output"]["dir"],
        "training.checkpoint_dir": document.get("training", {}).get("checkpoint_dir"),
    }
    return {key: at for key, at in places.items() if at and not (is_uri(at) or os.path.isabs(at))}


@contextmanager
def _prefixed(place: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{place}{error}") from None
