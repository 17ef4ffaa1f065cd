"""Deep-learning training on the Spark cluster that you already have."""

import importlib
from typing import TYPE_CHECKING, Any

from sparkdl._version import VERSION

if TYPE_CHECKING:
    from sparkdl import losses, metrics, nn, ops, optim, spark, zoo
    from sparkdl.api import evaluate, fit
    from sparkdl.data import Augment
    from sparkdl.interop import from_onnx, to_onnx
    from sparkdl.model import Model, load
    from sparkdl.training.cluster import Cluster
    from sparkdl.training.history import History
    from sparkdl.training.stopping import EarlyStopping

__version__ = VERSION
__all__ = [
    "Augment",
    "Cluster",
    "EarlyStopping",
    "History",
    "Model",
    "evaluate",
    "fit",
    "from_onnx",
    "load",
    "losses",
    "metrics",
    "nn",
    "ops",
    "optim",
    "spark",
    "to_onnx",
    "zoo",
]

# Names load on first use, so that the command line answers at once.
_HOMES = {
    "Augment": "data",
    "Cluster": "training.cluster",
    "EarlyStopping": "training.stopping",
    "History": "training.history",
    "Model": "model",
    "evaluate": "api",
    "fit": "api",
    "from_onnx": "interop",
    "load": "model",
    "to_onnx": "interop",
}


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


def _load(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'sparkdl' has no attribute {name!r}")
    module = importlib.import_module(f"sparkdl.{_HOMES.get(name, name)}")
    return getattr(module, name) if name in _HOMES else module


if not TYPE_CHECKING:  # or a type checker would accept any name
    __getattr__ = _load
