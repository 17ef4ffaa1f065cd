"""The fitted models, which score rows."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from pyspark import ml
from pyspark.ml.functions import array_to_vector
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from sparkdl import _checks
from sparkdl.graph import Shape
from sparkdl.model import Model, state_of
from sparkdl.model.logits import as_classifier
from sparkdl.model.state import State
from sparkdl.spark import heads
from sparkdl.spark.ml.params import (
    BaseParams,
    ClassifierParams,
    NeuralParams,
    RegressorParams,
    with_accessors,
)
from sparkdl.spark.ml.persistence import Persistent
from sparkdl.spark.scoring import arrays_of, scored
from sparkdl.training.history import History


class NeuralModel(ml.Model, NeuralParams, Persistent):
    """`model` is a `sparkdl.Model`. `history` is that of the fit that made it, and is not saved."""

    model: Model
    history: History | None

    def __init__(self, model: Model, **params: Any) -> None:
        super().__init__()
        self.model = _checks.instance("model", model, Model, "a sparkdl.Model")
        self.history = None
        if len(state_of(model).output_shapes) > 1:
            _checks.refuse("network", "one output (`fit` and `score` take several)", model)
        self.setParams(**params)

    @property
    def numFeatures(self) -> int:
        return sum(math.prod(each.shape) for each in state_of(self.model).graph.inputs)

    @property
    def _output(self) -> Shape:
        return state_of(self.model).output_shapes[0]

    def _scoring_state(self) -> State:
        return state_of(self.model)

    def _scored(
        self,
        dataset: DataFrame,
        head: heads.Head,
        results: T.StructType,
        **makers: Callable[[Column], Column],
    ) -> DataFrame:
        added = by_param(self, makers)
        state, handle_invalid = self._scoring_state(), self._value("handleInvalid")
        return scored(state, dataset, self._features(), handle_invalid, head, results, added)


@with_accessors
class NeuralClassificationModel(NeuralModel, ClassifierParams):
    """Adds `rawPrediction`, `probability` and `prediction`, which is a class's name if the model
    has `class_names`, and otherwise its number."""

    def __init__(self, model: Model, **params: Any) -> None:
        super().__init__(model, **params)
        if len(self._output) > 1:
            _checks.refuse("network", "a flat output, with a score for each class", self._output)

    @property
    def numClasses(self) -> int:
        return max(2, math.prod(self._output))

    def _scoring_state(self) -> State:
        return as_classifier(state_of(self.model))

    def _transform(self, dataset: DataFrame) -> DataFrame:
        names, scores = self.model.class_names, T.ArrayType(T.DoubleType())
        results = T.StructType().add("scores", scores).add("probabilities", scores)
        return self._scored(
            dataset,
            partial(heads.classified, names),
            results.add("best", T.StringType() if names else T.DoubleType()),
            rawPredictionCol=lambda result: as_vector(result["scores"]),
            probabilityCol=lambda result: as_vector(result["probabilities"]),
            predictionCol=lambda result: result["best"],
        )


@with_accessors
class NeuralRegressionModel(NeuralModel, RegressorParams):
    """Adds `prediction`: a double, or arrays of the output's shape if that has several values."""

    def _transform(self, dataset: DataFrame) -> DataFrame:
        shape = self._output if math.prod(self._output) > 1 else ()
        results = T.StructType().add("values", arrays_of(T.DoubleType(), shape))
        return self._scored(dataset, heads.regressed, results, predictionCol=lambda result: result)


def by_param(
    stage: BaseParams, makers: Mapping[str, Callable[[Column], Column]]
) -> dict[str, Callable[[Column], Column]]:
    """From Params to the columns that they name. As in Spark, an empty name leaves a column out."""
    named = [(stage._value(param), make) for param, make in makers.items() if stage._value(param)]
    if len(added := dict(named)) < len(named):
        _checks.refuse(", ".join(makers), "different names", [name for name, _ in named])
    return added


def as_vector(values: Column) -> Column:
    return F.when(values.isNotNull(), array_to_vector(values))
