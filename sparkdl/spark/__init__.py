"""Everything that touches Spark: sessions, sources, the training stage, scoring and Spark ML."""

from typing import TYPE_CHECKING

from sparkdl._lazy import on_first_use

if TYPE_CHECKING:
    from sparkdl.spark.ml.embedder import TextEmbedder
    from sparkdl.spark.ml.estimators import NeuralClassifier, NeuralRegressor
    from sparkdl.spark.ml.models import NeuralClassificationModel, NeuralRegressionModel
    from sparkdl.spark.ml.recommendations import NeuralRecommenderModel
    from sparkdl.spark.ml.recommender import NeuralRecommender
    from sparkdl.spark.ml.tabular import (
        TabularClassificationModel,
        TabularClassifier,
        TabularRegressionModel,
        TabularRegressor,
    )
    from sparkdl.spark.retrieval import top_k
    from sparkdl.spark.scoring import register_function, score

__all__ = [
    "NeuralClassificationModel",
    "NeuralClassifier",
    "NeuralRecommender",
    "NeuralRecommenderModel",
    "NeuralRegressionModel",
    "NeuralRegressor",
    "TabularClassificationModel",
    "TabularClassifier",
    "TabularRegressionModel",
    "TabularRegressor",
    "TextEmbedder",
    "register_function",
    "score",
    "top_k",
]

# Names load on first use: every training task imports this package, and pyspark.ml is slow.
_HOMES = {
    "NeuralClassificationModel": "ml.models",
    "NeuralClassifier": "ml.estimators",
    "NeuralRecommender": "ml.recommender",
    "NeuralRecommenderModel": "ml.recommendations",
    "NeuralRegressionModel": "ml.models",
    "NeuralRegressor": "ml.estimators",
    "TabularClassificationModel": "ml.tabular",
    "TabularClassifier": "ml.tabular",
    "TabularRegressionModel": "ml.tabular",
    "TabularRegressor": "ml.tabular",
    "TextEmbedder": "ml.embedder",
    "register_function": "scoring",
    "score": "scoring",
    "top_k": "retrieval",
}

if not TYPE_CHECKING:  # or a type checker would accept any name
    __getattr__, __dir__ = on_first_use(__name__, __all__, _HOMES)
