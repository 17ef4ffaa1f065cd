"""Deep-learning training on the Spark cluster that you already have."""

from typing import TYPE_CHECKING

from sparkdl._lazy import on_first_use
from sparkdl._version import VERSION

if TYPE_CHECKING:
    from sparkdl import losses, metrics, mlflow, nn, ops, optim, spark, zoo
    from sparkdl.api import evaluate, fit, quantize
    from sparkdl.data import Augment
    from sparkdl.interop import from_onnx, from_torch, to_huggingface, to_onnx, to_torch
    from sparkdl.model import Model, load
    from sparkdl.model.adapters import lora
    from sparkdl.tables import fit_table, importance, predict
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
    "fit_table",
    "from_onnx",
    "from_torch",
    "importance",
    "load",
    "lora",
    "losses",
    "metrics",
    "mlflow",
    "nn",
    "ops",
    "optim",
    "predict",
    "quantize",
    "spark",
    "to_huggingface",
    "to_onnx",
    "to_torch",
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
    "fit_table": "tables",
    "from_onnx": "interop",
    "from_torch": "interop",
    "importance": "tables",
    "load": "model",
    "lora": "model.adapters",
    "predict": "tables",
    "quantize": "api",
    "to_huggingface": "interop",
    "to_onnx": "interop",
    "to_torch": "interop",
}


if not TYPE_CHECKING:  # or a type checker would accept any name
    __getattr__, __dir__ = on_first_use(__name__, [*__all__, "__version__"], _HOMES)
