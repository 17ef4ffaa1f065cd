"""A job's configuration: every key checked and every path resolved, before Spark starts."""

import glob
import inspect
import os
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import sparkdl
from sparkdl import _checks, losses
from sparkdl._locations import is_uri
from sparkdl.job.document import read_document
from sparkdl.optim.config import from_config as optimizer_from_config
from sparkdl.spark.sources import FORMATS, Columns, CsvOptions

T = TypeVar("T")
Table = dict[str, Any]

# The arguments of `fit` that the job fills in from its other tables, or itself.
_SUPPLIED = {"model", "data", "validation", "features", "label", "weight", "optimizer"}
_CALLBACKS = {"on_step", "on_epoch"}
# The arguments of `fit` that are objects, and the public classes that their tables describe.
_SUBTABLES: dict[str, type] = {
    "early_stopping": sparkdl.EarlyStopping,
    "cluster": sparkdl.Cluster,
    "augment": sparkdl.Augment,
}


@dataclass(frozen=True)
class DataConfig:
    train: str | None
    validation: str | None
    validation_fraction: float | None
    validation_seed: int
    columns: Columns
    label_as_text: bool
    format: str | None
    csv: CsvOptions


@dataclass(frozen=True)
class ModelConfig:
    network: str
    arguments: Table
    input_shape: Any
    dtype: str | None
    seed: int
    folder: Path  # what a path in `network` is relative to


@dataclass(frozen=True)
class Config:
    data: DataConfig
    model: ModelConfig
    training: Table  # keyword arguments of `fit`, with the optimizer
    output: str  # the run directory: an absolute path, or a URI
    mlflow: str | None  # the experiment to log to
    relative_places: dict[str, str]  # those that the job writes to, by key, as they were given
    escape_formulas: bool  # in the CSV files that `predict` writes


def known_keys() -> dict[str, list[str]]:
    """Each table's keys. Those of [optimizer] depend on its name, and are checked with it."""
    fit = _parameters(sparkdl.fit)
    return {
        "data": [
            *("train", "validation", "validation_fraction", "validation_seed"),
            *("features", "label", "weight", "label_as_text", "format", "csv"),
        ],
        "model": ["network", "arguments", "input_shape", "dtype", "seed"],
        "optimizer": ["name", "lr"],
        "training": [name for name in fit if name not in _SUPPLIED | _CALLBACKS],
        "output": ["dir", "mlflow", "escape_formulas"],
    }


def load_config(path: Path, overrides: Sequence[str] = ()) -> Config:
    folder = path.absolute().parent
    with _prefixed(f"{path}: "):
        document = read_document(path, overrides)
        _check_tables(document)
        data, model, output = (document.get(name, {}) for name in ("data", "model", "output"))
        training = _training(document.get("training", {}), folder)
        if "optimizer" in document:
            training["optimizer"] = optimizer_from_config(document["optimizer"])
        return Config(
            _data(data, folder),
            _model(model, folder, training.get("seed", 0)),
            training,
            _place_to_write("output.dir", output.get("dir"), folder),
            _text("output.mlflow", output["mlflow"]) if "mlflow" in output else None,
            _relative_places(document),
            _checks.flag("output.escape_formulas", output.get("escape_formulas", True)),
        )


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


def _check_tables(document: Table) -> None:
    known = known_keys()
    for name, table in document.items():
        _check_keys("", [name], known)
        _checks.instance(name, table, dict, f"a table, [{name}]")
        if name != "optimizer":
            _check_keys(f"{name}.", table, known[name])


def _check_keys(prefix: str, keys: Collection[str], known: Collection[str]) -> None:
    for key in keys:
        if key not in known:
            homes = [table for table, names in known_keys().items() if key in names]
            hint = f"; it belongs in [{homes[0]}]" if homes else _checks.nearest(key, known)
            raise ValueError(f"unknown key {prefix + key!r}{hint}\nExpected: {', '.join(known)}")


def _data(table: Table, folder: Path) -> DataConfig:
    def location(key: str) -> str | None:
        return locate(_text(f"data.{key}", table[key]), folder) if key in table else None

    fraction = table.get("validation_fraction")
    if isinstance(table.get("validation"), float):
        raise ValueError("data.validation: expected a path; a share goes in validation_fraction")
    if fraction is not None:
        _checks.number("data.validation_fraction", fraction, above=0, below=1)
        if "validation" in table:
            raise ValueError("[data] has both validation and validation_fraction; keep one")
    if "format" in table:
        _checks.choice("data.format", table["format"], FORMATS)
    features = table.get("features", "features")
    entries = features if isinstance(features, list) and features else [features]
    return DataConfig(
        train=location("train"),
        validation=location("validation"),
        validation_fraction=fraction,
        validation_seed=_checks.integer("data.validation_seed", table.get("validation_seed", 0), 0),
        columns=Columns(
            tuple(_names("data.features", entry) for entry in entries),
            _names("data.label", table.get("label", "label")),
            _text("data.weight", table["weight"]) if "weight" in table else None,
        ),
        label_as_text=_checks.flag("data.label_as_text", table.get("label_as_text", False)),
        format=table.get("format"),
        csv=_construct("data.csv", CsvOptions, table.get("csv", {})),
    )


def _model(table: Table, folder: Path, training_seed: int) -> ModelConfig:
    return ModelConfig(
        network=_text("model.network", table.get("network")),
        arguments=_checks.instance("model.arguments", table.get("arguments", {}), dict, "a table"),
        input_shape=table.get("input_shape"),
        dtype=table.get("dtype"),
        seed=table.get("seed", training_seed),
        folder=folder,
    )


def _training(table: Table, folder: Path) -> Table:
    arguments = dict(table)
    for key in _SUBTABLES.keys() & table.keys():
        arguments[key] = _construct(f"training.{key}", _SUBTABLES[key], table[key])
    if "loss" in table:
        with _prefixed("[training] "):
            loss = table["loss"]
            arguments["loss"] = [*map(_loss, loss)] if isinstance(loss, list) else _loss(loss)
    if "checkpoint_dir" in table:
        place = table["checkpoint_dir"]
        arguments["checkpoint_dir"] = _place_to_write("training.checkpoint_dir", place, folder)
    return arguments


def _loss(config: Any) -> Any:
    """Any other name waits for the network's file, which may register it."""
    name = config.get("name") if isinstance(config, dict) else config
    waits = isinstance(name, str) and name not in losses.BUILT_IN
    return config if waits else losses.from_config(config)


def _place_to_write(key: str, value: object, folder: Path) -> str:
    location = locate(_text(key, value), folder)
    if not (_is_path(location) or is_uri(location)):
        _checks.refuse(key, "a path, or a URI such as s3://bucket/run", location)
    return location


def _relative_places(document: Table) -> dict[str, str]:
    places = {
        "output.dir": document["output"]["dir"],
        "training.checkpoint_dir": document.get("training", {}).get("checkpoint_dir"),
    }
    return {key: at for key, at in places.items() if at and not (is_uri(at) or os.path.isabs(at))}


def _construct(key: str, kind: Callable[..., T], table: Table) -> T:
    """The object whose keyword arguments a table holds."""
    _checks.instance(key, table, dict, f"a table, [{key}]")
    _check_keys(f"{key}.", table, _parameters(kind))
    with _prefixed(f"[{key}] "):
        return kind(**table)


def _parameters(function: Callable[..., object]) -> list[str]:
    return list(inspect.signature(function).parameters)


def _text(key: str, value: object) -> str:
    if value is None:
        raise ValueError(f"{key} is missing")
    if not isinstance(value, str) or not value.strip():
        _checks.refuse(key, "some text in quotes", value)
    return value


def _names(key: str, value: object) -> tuple[str, ...]:
    names = value if isinstance(value, list) and value else [value]
    return tuple(_text(key, name) for name in names)


@contextmanager
def _prefixed(place: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{place}{error}") from None
