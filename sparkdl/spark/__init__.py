"""Everything that touches Spark: sessions, sources, the training stage, scoring and Spark ML."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sparkdl.spark.ml.estimators import NeuralClassifier, NeuralRegressor
    from sparkdl.spark.ml.models import NeuralClassificationModel, NeuralRegressionModel
    from sparkdl.spark.scoring import register_function, score

__all__ = [
    "NeuralClassificationModel",
    "NeuralClassifier",
    "NeuralRegressionModel",
    "NeuralRegressor",
    "register_function",
    "score",
]

# Names load on first use: every training task imports this package, and pyspark.ml is slow.
_HOMES = {
    "NeuralClassificationModel": "ml.models",
    "NeuralClassifier": "ml.estimators",
    "NeuralRegressionModel": "ml.models",
    "NeuralRegressor": "ml.estimators",
    "register_function": "scoring",
    "score": "scoring",
}


def __dir__() -> list[str]:
    return list(__all__)


def _load(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'sparkdl.spark' has no attribute {name!r}")
    return getattr(importlib.import_module(f"sparkdl.spark.{_HOMES[name]}"), name)


if not TYPE_CHECKING:  # or a type checker would accept any name
    __getattr__ = _load
