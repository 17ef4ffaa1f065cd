"""The recommender's Params, which have ALS's names where they mean what ALS's do."""

from functools import partial
from typing import Any

from pyspark.ml.param import shared

from sparkdl import _checks
from sparkdl.spark.ml.params import BaseParams, FitParams, _columns, _param

LARGEST_RANK = 4096


def _name(_: str, column: str) -> str:
    """`setParams` has checked it."""
    return column


class RecommendationParams(BaseParams, shared.HasPredictionCol):
    userCol = _param("userCol", "the column of user ids: integers or text", _name)
    itemCol = _param("itemCol", "the column of item ids: integers or text", _name)
    userFeatureCols = _param("userFeatureCols", "columns that describe the user", _columns)
    itemFeatureCols = _param("itemFeatureCols", "columns that describe the item", _columns)
    coldStartStrategy = _param(
        "coldStartStrategy",
        "for a row that transform cannot score: 'nan', or 'drop' to leave it out",
        lambda name, value: _checks.choice(name, str(value).lower(), ("nan", "drop")),
    )
    excludeSeen = _param(
        "excludeSeen", "whether recommendations leave out the training clicks", _checks.flag
    )

    def __init__(self) -> None:
        super().__init__()
        self._setDefault(userCol="user", itemCol="item", coldStartStrategy="nan", excludeSeen=True)


def _implicit(name: str, value: Any) -> bool:
    if not _checks.flag(name, value):
        raise ValueError(
            f"{name}: expected True, since it learns what users choose and not how they rate it. "
            "To predict ratings, give zoo.neural_collaborative_filtering to a NeuralRegressor"
        )
    return True


class RecommenderParams(RecommendationParams, FitParams, shared.HasValidationIndicatorCol):
    rank = _param(
        "rank", "the factors' width", partial(_checks.integer, minimum=2, maximum=LARGEST_RANK)
    )
    maxIter = _param(
        "maxIter", "passes over the clicks; by default 20, or enough for 200 steps", _checks.integer
    )
    regParam = _param("regParam", "AdamW's weight decay", partial(_checks.number, minimum=0))
    implicitPrefs = _param("implicitPrefs", "always True", _implicit)
    ratingCol = _param(
        "ratingCol", "a click's strength; by default 'rating', if it is there", _name
    )
    alpha = _param(
        "alpha", "a pair weighs 1 + alpha * log(1 + rating)", partial(_checks.number, minimum=0)
    )
    temperature = _param("temperature", "divides the scores", partial(_checks.number, above=0))
    learningRate = _param(
        "learningRate", "falls to 0 over the fit", partial(_checks.number, above=0)
    )
    batchSize = _param(
        "batchSize", "clicks in a step, over all shards; by default 512 a shard", _checks.integer
    )
