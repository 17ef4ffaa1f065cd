"""`fit_table` as Estimators, which read a DataFrame's own columns with no assembler."""

import hashlib
import json
from collections.abc import Callable
from contextlib import closing
from typing import Any, ClassVar

from pyspark import ml
from pyspark.ml.param import shared
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from sparkdl import _checks
from sparkdl.model import Model, saving, state_of
from sparkdl.spark.frames import SparkSource, check_frame
from sparkdl.spark.ml.dataset_stats import FOLD, DatasetStats
from sparkdl.spark.ml.models import as_vector, by_param
from sparkdl.spark.ml.params import TabularParams, with_accessors
from sparkdl.spark.ml.persistence import Persistent
from sparkdl.spark.predicting import result_types
from sparkdl.spark.schemas import arrow_schema
from sparkdl.spark.scoring import scored
from sparkdl.spark.turns import turn
from sparkdl.tabular.predictions import Predictions
from sparkdl.tabular.recipe import default_fit, feature_names
from sparkdl.training.config import TrainConfig
from sparkdl.training.driver import train
from sparkdl.training.history import History


class TabularModel(ml.Model, TabularParams, Persistent):
    """`model` is a `sparkdl.Model`. `history` is that of the fit that made it, and is not saved."""

    _regression: ClassVar[bool]

    def __init__(self, model: Model, **params: Any) -> None:
        super().__init__()
        target = state_of(model).description.target
        if target is None or (target.task == "regression") != self._regression:
            task = "a regression" if self._regression else "classes"
            _checks.refuse("model", f"one that was fitted to {task}", model)
        self.model = model
        self.history: History | None = None
        self.setParams(**params)

    def _scored(self, dataset: DataFrame, **makers: Callable[[Column], Column]) -> DataFrame:
        state = state_of(self.model)
        head, features = Predictions.of(state), state.description.features
        results, added = result_types(head, state), by_param(self, makers)
        handle_invalid = self._value("handleInvalid")
        return scored(head.reading(state), dataset, features, handle_invalid, head, results, added)


class _ClassifierParams(TabularParams, shared.HasRawPredictionCol, shared.HasProbabilityCol):
    pass


@with_accessors
class TabularClassificationModel(TabularModel, _ClassifierParams):
    """Adds `probability`, its logarithm as `rawPrediction`, and `prediction`. That is text for a
    label of text, and otherwise the label's value as a double, as Spark's evaluators need."""

    _regression = False

    def _transform(self, dataset: DataFrame) -> DataFrame:
        state = state_of(self.model)
        kind = result_types(Predictions.of(state), state)["prediction"].dataType
        number = isinstance(kind, T.NumericType | T.BooleanType)
        return self._scored(
            dataset,
            rawPredictionCol=lambda result: as_vector(F.transform(result["probability"], _log)),
            probabilityCol=lambda result: as_vector(result["probability"]),
            predictionCol=lambda result: result["prediction"].cast("double" if number else kind),
        )


@with_accessors
class TabularRegressionModel(TabularModel):
    """Adds `prediction`: a double, or an array of them for several quantities."""

    _regression = True

    def _transform(self, dataset: DataFrame) -> DataFrame:
        return self._scored(dataset, predictionCol=lambda result: result)


class TabularEstimator(ml.Estimator[Any], TabularParams, Persistent):
    _fitted: ClassVar[type[TabularModel]]

    def __init__(self, **params: Any) -> None:
        super().__init__()
        self.setParams(**params)

    def _fit(self, dataset: DataFrame) -> TabularModel:
        check_frame("dataset", dataset, streaming=False)
        labels = self._value("labelCols") or [self._value("labelCol")]
        weight, indicator = self._value("weightCol") or None, self._value("validationIndicatorCol")
        folds = [name for name in dataset.columns if FOLD.fullmatch(name)]
        exclude = [*(self._value("excludeCols") or ()), *folds, *filter(None, [indicator])]
        schema, given = arrow_schema(dataset), self._value("featuresCols")
        features = feature_names(schema, labels, exclude, weight, given)
        # Parallel fits would otherwise share a cache, which the first to end would drop.
        stats = DatasetStats(dataset, [*features, *labels], weight, indicator)
        with turn(dataset.sparkSession), closing(stats):
            source = SparkSource([each for each in stats.parts() if each is not None])
            model, arguments = default_fit(
                source,
                labels,
                features=features,
                task="regression" if self._fitted._regression else "classification",
                weight=weight,
                validating=bool(indicator),
                seed=self._value("seed"),
            )
            workers, shards = self._value("numWorkers"), self._value("numShards")
            arguments |= {"workers": workers, "shards": shards}
            if root := self._value("checkpointDir"):
                settings = json.dumps(
                    [shards, None if shards else workers, stats.fingerprint()]
                ).encode()
                name = hashlib.sha256(saving.identity(state_of(model)) + settings).hexdigest()
                arguments["checkpoint_dir"] = f"{root.rstrip('/')}/{name[:16]}"
            config = TrainConfig.of(model, bool(indicator), progress=False, **arguments)
            history = train(model, source, config)
        fitted = self._fitted(model)._resetUid(self.uid)
        fitted.history = history
        return self._copyValues(fitted)


@with_accessors
class TabularClassifier(TabularEstimator, _ClassifierParams):
    """Learns classes from a DataFrame's own columns. docs/tables.md lists the Params."""

    _fitted = TabularClassificationModel


@with_accessors
class TabularRegressor(TabularEstimator):
    """Learns quantities from a DataFrame's own columns. docs/tables.md lists the Params."""

    _fitted = TabularRegressionModel


def _log(probability: Column) -> Column:
    return F.log(F.greatest(probability, F.lit(1e-300)))
