"""Saving through Spark's file system.

`metadata/` is Spark's own JSON, with our format's version. Beside it is a model, as Parquet.
A stage with several `_parts`, each a model or a DataFrame, has a folder there for each.
"""

import functools
import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from pyspark.ml import Estimator
from pyspark.ml.util import DefaultParamsWriter, MLReadable, MLReader, MLWritable, MLWriter
from pyspark.sql import DataFrame, SparkSession

from sparkdl import _checks, losses, nn, optim
from sparkdl.graph import Graph
from sparkdl.interop import is_torch_module
from sparkdl.model import Model, saving, state_of
from sparkdl.model.manifest import too_new
from sparkdl.model.model import from_state
from sparkdl.model.state import Description, State
from sparkdl.optim import config
from sparkdl.spark.ml import networks, pieces
from sparkdl.spark.ml.generations import Generations, generation_of
from sparkdl.spark.session import explained

VERSION = 2


class Persistent(MLReadable[Any], MLWritable):
    def write(self) -> MLWriter:
        return _Writer(self)

    @classmethod
    def read(cls) -> MLReader[Any]:
        return _Reader(cls)


def _public_name(kind: type) -> str:
    """Pipelines find a stage's class by this, so it must outlast our own layout."""
    ours = kind.__module__.startswith("sparkdl.")
    return f"{'sparkdl.spark' if ours else kind.__module__}.{kind.__name__}"


class _Writer(MLWriter):
    def __init__(self, instance: Any) -> None:
        super().__init__()
        self._instance = instance

    def save(self, path: str) -> None:
        """Whatever would not load is refused before anything is written."""
        instance, path, spark = self._instance, str(path), self.sparkSession
        params = {p.name: _as_json(p.name, value) for p, value in instance._paramMap.items()}
        state = state_of(instance.model) if hasattr(instance, "model") else None
        if params.get("network") is not None:
            params["network"], state = _network(params["network"], params.get("inputShape"))
        parts = getattr(instance, "_parts", {})
        metadata = functools.partial(self._metadata, params)
        with _malformed(f"cannot save a {type(instance).__name__} in {path}", "it would not load"):
            if state:
                saving.check_readable(state.description)
            _restored(type(instance), metadata(0), lambda: state, lambda name, _: parts[name])

        saved = Generations(spark, path)
        generation = saved.make_room() if self.shouldOverwrite else 0
        if not generation:
            saved.begin(metadata(generation))
        if state:
            pieces.write(spark, state, saved.data(generation))
        for name, part in parts.items():
            _write_part(spark, part, f"{saved.data(generation)}/{name}")
        if generation:
            saved.commit(metadata(generation))

    def _metadata(self, params: dict[str, Any], generation: int) -> str:
        instance = self._instance
        ours = {"version": VERSION, "generation": generation, "objects": _objects(instance)}
        if parts := getattr(instance, "_parts", None):
            ours["parts"] = {
                k: "model" if isinstance(x, Model) else "rows" for k, x in parts.items()
            }
        extra = {"class": _public_name(type(instance)), "sparkdl": ours}
        return DefaultParamsWriter._get_metadata_to_save(instance, self.sparkSession, extra, params)


def _write_part(spark: SparkSession, part: Model | DataFrame, folder: str) -> None:
    if isinstance(part, Model):
        pieces.write(spark, state_of(part), folder)
    else:
        part.write.parquet(folder)
        written = spark.read.schema(part.schema).parquet(pieces.literal(folder))
        pieces.check_saved(written, part.count(), folder)


def _read_part(spark: SparkSession, data: str, name: str, kind: str) -> Model | DataFrame:
    if not re.fullmatch("[a-z-]+", name):
        _checks.refuse("a part's name", "lower-case words", name)
    if kind == "model":
        return from_state(pieces.read(spark, f"{data}/{name}"))
    return spark.read.parquet(pieces.literal(f"{data}/{name}"))


def _as_json(name: str, value: Any) -> Any:
    if isinstance(value, optim.Optimizer):
        return config.to_config(value)
    is_loss = isinstance(value, losses.Loss) or (name == "loss" and callable(value))
    return losses.to_config(losses.from_config(value)) if is_loss else value


def _objects(instance: Any) -> list[str]:
    """The Params that were set to an object, and are to be one again."""
    kinds = optim.Optimizer | losses.Loss
    return [p.name for p, value in instance._paramMap.items() if isinstance(value, kinds)]


def _network(network: Any, shape: Any) -> tuple[Any, State | None]:
    """Its JSON, and what goes into `data/`. A traced graph loads without the user's classes."""
    if isinstance(network, Model):
        return "model", state_of(network)
    if isinstance(network, Graph):
        return "graph", State(Description(network, "float32"))
    if is_torch_module(network):
        raise ValueError(
            "network: a PyTorch module cannot be saved until a fit has imported it. Save the "
            "fitted model, or give the estimator network=sparkdl.from_torch(module, example)"
        )
    if not isinstance(network, nn.Module):
        return network, None
    if shape and networks.has_own_classes(network):
        return "graph", state_of(Model(network, shape))
    return networks.to_config(network), None


class _Reader(MLReader[Any]):
    def __init__(self, kind: type[Any]) -> None:
        super().__init__()
        self._kind = kind

    def load(self, path: str) -> Any:
        doing = f"cannot load a {self._kind.__name__} from {path}"
        with explained(doing), _malformed(doing, "its files are damaged"):
            saved = Generations(self.sparkSession, str(path))
            metadata = saved.newest()
            data = saved.data(generation_of(metadata))
            part = functools.partial(_read_part, spark := self.sparkSession, data)
            return _restored(self._kind, metadata, lambda: pieces.read(spark, data), part)


def _restored(
    kind: type[Any], text: str, state: Callable[[], Any], part: Callable[[str, str], Any]
) -> Any:
    """The instance that the metadata describes. `state` is called if it has a model or a graph."""
    metadata = json.loads(text)
    if metadata["class"] != _public_name(kind):
        raise ValueError(f"it holds a {metadata['class']}")
    if (version := _checks.integer("version", metadata["sparkdl"]["version"])) > VERSION:
        raise ValueError(too_new(version, VERSION))
    params = dict(metadata["paramMap"])
    for name, read in (("optimizer", config.from_config), ("loss", losses.from_config)):
        if name in metadata["sparkdl"]["objects"]:
            params[name] = read(params[name])
    if hasattr(kind, "network"):
        instance = kind(network=_restored_network(params.pop("network", None), state))
    elif parts := metadata["sparkdl"].get("parts"):
        instance = kind({name: part(name, each) for name, each in parts.items()})
    else:
        instance = kind() if issubclass(kind, Estimator) else kind(from_state(state()))
    instance._resetUid(_checks.instance("uid", metadata["uid"], str, "text"))
    return instance._setDefault(**metadata["defaultParamMap"]).setParams(**params)


def _restored_network(saved: Any, state: Callable[[], State]) -> Any:
    if saved == "model":
        return from_state(state())
    if saved == "graph":
        return state().graph
    return networks.from_config(saved) if isinstance(saved, dict) else saved


@contextmanager
def _malformed(doing: str, fault: str) -> Iterator[None]:
    try:
        yield
    except (json.JSONDecodeError, AttributeError, LookupError, RecursionError, TypeError) as error:
        raise ValueError(f"{doing}: {fault} ({error!r})") from None
    except ValueError as error:
        raise ValueError(f"{doing}: {error}") from None
