"""Saving through Spark's file system.

`metadata/` is Spark's own JSON, with our format's version. `data/` is Parquet, whose rows are
pieces of the two files that `Model.save` would write.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pyspark.ml.util import (
    DefaultParamsReader,
    DefaultParamsWriter,
    MLReadable,
    MLReader,
    MLWritable,
    MLWriter,
)

from sparkdl import _checks, losses, nn, optim
from sparkdl.graph import Graph
from sparkdl.model import Model, saving
from sparkdl.model.model import from_state
from sparkdl.model.state import Description, State
from sparkdl.optim import config
from sparkdl.spark.ml import networks
from sparkdl.spark.session import explained
from sparkdl.spark.turns import is_connect

VERSION = 1
PIECE = 2**23  # bytes
_PIECES = "file int, offset long, bytes binary"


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


def _context(io: MLWriter | MLReader[Any]) -> Any:
    return io.sparkSession if is_connect(io.sparkSession) else io.sc  # which PySpark 3.5 needs


class _Writer(MLWriter):
    def __init__(self, instance: Any) -> None:
        super().__init__()
        self._instance = instance

    def save(self, path: str) -> None:
        """Whatever cannot be saved is refused before anything is overwritten."""
        instance, path = self._instance, str(path)
        params = {p.name: _as_json(value) for p, value in instance._paramMap.items()}
        state = instance.model._state if hasattr(instance, "model") else None
        if params.get("network") is not None:
            params["network"], state = _network(params["network"], params.get("inputShape"))
        files = saving.serialise(state) if state else ()
        extra = {
            "class": _public_name(type(instance)),
            "sparkdl": {"version": VERSION, "objects": _objects(instance)},
        }
        if self.shouldOverwrite:
            self._handleOverwrite(path)
        DefaultParamsWriter.saveMetadata(instance, path, _context(self), extra, params)
        pieces = [
            (number, start, data[start : start + PIECE])
            for number, data in enumerate(files)
            for start in range(0, len(data), PIECE)
        ]
        if pieces:
            frame = self.sparkSession.createDataFrame(pieces, _PIECES)
            frame.coalesce(1).write.parquet(f"{path}/data")

    def _handleOverwrite(self, path: str) -> None:
        if is_connect(self.sparkSession):
            from pyspark.ml.connect.readwrite import RemoteMLWriter

            RemoteMLWriter.handleOverwrite(path, True)
        else:
            super()._handleOverwrite(path)


def _as_json(value: Any) -> Any:
    if isinstance(value, optim.Optimizer):
        return config.to_config(value)
    return losses.to_config(value) if isinstance(value, losses.Loss) else value


def _objects(instance: Any) -> list[str]:
    """The Params that were set to an object, and are to be one again."""
    kinds = optim.Optimizer | losses.Loss
    return [p.name for p, value in instance._paramMap.items() if isinstance(value, kinds)]


def _network(network: Any, shape: Any) -> tuple[Any, State | None]:
    """Its JSON, and what goes into `data/`. A traced graph loads without the user's classes."""
    if isinstance(network, Model):
        return "model", network._state
    if isinstance(network, Graph):
        return "graph", State(Description(network, "float32"))
    if not isinstance(network, nn.Module):
        return network, None
    if shape and networks.has_own_classes(network):
        return "graph", Model(network, shape)._state
    return networks.to_config(network), None


class _Reader(MLReader[Any]):
    def __init__(self, kind: type[Any]) -> None:
        super().__init__()
        self._kind = kind

    def load(self, path: str) -> Any:
        path, doing = str(path), f"cannot load a {self._kind.__name__} from {path}"
        with explained(doing), _malformed(doing):
            metadata = DefaultParamsReader.loadMetadata(path, _context(self))
            if metadata["class"] != _public_name(self._kind):
                raise ValueError(f"it holds a {metadata['class']}")
            if (version := _checks.integer("version", metadata["sparkdl"]["version"])) > VERSION:
                raise ValueError(
                    f"its format version is {version}, and this sparkdl reads up to {VERSION}: "
                    "upgrade it"
                )
            params = dict(metadata["paramMap"])
            for name, read in (("optimizer", config.from_config), ("loss", losses.from_config)):
                if name in metadata["sparkdl"]["objects"]:
                    params[name] = read(params[name])
            if hasattr(self._kind, "network"):
                instance = self._kind(network=self._network(params.pop("network", None), path))
            else:
                instance = self._kind(self._model(path))
            instance._resetUid(_checks.instance("uid", metadata["uid"], str, "text"))
            return instance._setDefault(**metadata["defaultParamMap"]).setParams(**params)

    def _network(self, saved: Any, path: str) -> Any:
        if saved == "model":
            return self._model(path)
        if saved == "graph":
            return self._model(path)._state.graph
        return networks.from_config(saved) if isinstance(saved, dict) else saved

    def _model(self, path: str) -> Model:
        pieces = sorted(self.sparkSession.read.schema(_PIECES).parquet(f"{path}/data").collect())
        files = (b"".join(row.bytes for row in pieces if row.file == i) for i in range(2))
        return from_state(saving.deserialise(*files))


@contextmanager
def _malformed(doing: str) -> Iterator[None]:
    try:
        yield
    except (json.JSONDecodeError, AttributeError, LookupError, RecursionError, TypeError) as error:
        raise ValueError(f"{doing}: its files are damaged ({error!r})") from None
    except ValueError as error:
        raise ValueError(f"{doing}: {error}") from None
