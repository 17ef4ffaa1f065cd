"""`NeuralRecommender`: from Params and a DataFrame of clicks to a fit of two towers."""

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark.ml import Estimator
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from sparkdl.data import DataError
from sparkdl.data.arrays import nested
from sparkdl.graph import Array
from sparkdl.model.towers import SIDES as TOWERS
from sparkdl.spark.delivery import frame_of
from sparkdl.spark.frames import SparkSource
from sparkdl.spark.ml.dataset_stats import DatasetStats
from sparkdl.spark.ml.estimators import identity
from sparkdl.spark.ml.interactions import SIDES, Interactions, Side
from sparkdl.spark.ml.params import with_accessors
from sparkdl.spark.ml.persistence import Persistent
from sparkdl.spark.ml.recommendations import NeuralRecommenderModel
from sparkdl.spark.ml.recommender_params import RecommenderParams
from sparkdl.spark.resources import choose_workers
from sparkdl.spark.scoring import arrays_of
from sparkdl.spark.turns import turn
from sparkdl.tabular.recommending import ROWS_A_SHARD, Catalogue, Settings, towers_of
from sparkdl.training.cluster import Cluster
from sparkdl.training.config import TrainConfig
from sparkdl.training.driver import train
from sparkdl.training.workers.channel import Placement, require_negatives

_FEWEST_STEPS = 40  # in an epoch, below which another shard would cost more than it gives


@with_accessors
class NeuralRecommender(Estimator[NeuralRecommenderModel], RecommenderParams, Persistent):
    """Learns from clicks, as implicit ALS does. docs/recommenders.md lists the Params."""

    def __init__(self, **params: Any) -> None:
        super().__init__()
        usual = Settings()
        self._setDefault(rank=usual.rank, regParam=usual.weight_decay, implicitPrefs=True)
        self._setDefault(temperature=usual.temperature, learningRate=usual.learning_rate)
        self._setDefault(ratingCol="rating", alpha=1.0)
        self.setParams(**params)

    def _fit(self, dataset: DataFrame) -> NeuralRecommenderModel:
        with turn(dataset.sparkSession):
            fit = RecommenderFit(self, dataset, partial(warnings.warn, stacklevel=2))
            arguments = dict(fit.arguments)
            if root := self._value("checkpointDir"):
                with closing(DatasetStats(fit.parts[0], fit.parts[0].columns, None, None)) as stats:
                    settings = arguments | {"early_stopping": len(fit.parts)}
                    name = identity(fit.model, settings, stats)
                arguments["checkpoint_dir"] = f"{root.rstrip('/')}/{name}"
            config = TrainConfig.of(fit.model, len(fit.parts) > 1, progress=False, **arguments)
            history = train(fit.model, SparkSource(fit.parts), config)
            fitted = fit.fitted()
        fitted.history = history
        return fitted


class RecommenderFit:
    """The untrained `model`, its training and any validation rows as `parts`, and the `arguments`
    of `fit`. The ids and their features are on the driver, as the model's tables are."""

    def __init__(
        self, params: NeuralRecommender, dataset: DataFrame, log: Callable[[str], None]
    ) -> None:
        self._params, value = params, params._value
        shards = value("numShards") or value("numWorkers")
        require_negatives("batchSize", value("batchSize"), shards or 1)
        rating, indicator = _rating_column(params, dataset), value("validationIndicatorCol")
        sides = [Side(value(f"{x}Col"), value(f"{x}FeatureCols") or ()) for x in SIDES]
        skips = value("handleInvalid") == "skip"
        self._found = Interactions(dataset, sides, rating, indicator, skips)
        if self._found.skipped:
            log(f"{self._found.skipped:,} rows without a usable id or rating were skipped")
        self._spark = dataset.sparkSession

        names = "rank", "temperature", "learningRate", "regParam", "seed"
        settings, self.catalogues = Settings(*map(value, names)), []
        for side in SIDES:
            ids, pairs, features = self._found.catalogue(side)
            if not (rows := int(pairs.sum())):
                why = f": no training row has a {rating!r} above 0" if rating and len(ids) else ""
                raise DataError(f"expected clicks to learn from, but there are none{why}")
            self.catalogues.append(Catalogue(ids, pairs, features, side == "item", settings, log))
        self.model = towers_of(self.catalogues, settings.seed)
        self.parts = self._joined(bool(indicator))

        shards = shards or self._useful_shards(rows)
        batch_size = value("batchSize") or shards * ROWS_A_SHARD
        arguments = settings.arguments(self.model, math.ceil(rows / batch_size), bool(indicator))
        self.arguments: dict[str, Any] = arguments | {
            "epochs": value("maxIter") or arguments["epochs"],
            "features": self.parts[0].columns[:-1],
            "weight": "weight",
            "batch_size": batch_size,
            "shards": shards,
            "workers": value("numWorkers"),
        }

    def fitted(self) -> NeuralRecommenderModel:
        """Once `model` is trained."""
        parts: dict[str, Any] = {"clicks": self._found.clicks().select(*SIDES)}
        for side, name, catalogue in zip(SIDES, TOWERS, self.catalogues, strict=True):
            tower = self.model.extract(name)
            vectors = ((ids, [tower.predict(*inputs)]) for ids, _, inputs in catalogue.inputs())
            parts[f"{side}s"] = self._frame(side, vectors, {"vector": _floats((1,))})
            if new := catalogue.for_new_ids(tower):
                parts[f"{side}-tower"] = new
        fitted = NeuralRecommenderModel(parts)._resetUid(self._params.uid)
        for side, catalogue in zip(SIDES, self.catalogues, strict=True):
            fitted._factors[side].measured(len(catalogue.ids), self._params._value("rank"))
        fitted._source = self._found
        return self._params._copyValues(fitted)

    def _joined(self, validating: bool) -> list[DataFrame]:
        """Each pair's inputs, and last its weight. A user with n pairs weighs as much as sqrt(n)
        of them, so that the most active users do not decide for all."""
        rows, inputs = self._found.pairs, []
        for side, catalogue in zip(SIDES, self.catalogues, strict=True):
            kinds = [T.LongType(), *map(_floats, catalogue.shapes[1:])]
            names = [f"{side}_{x}" for x in ("row", "last", "features")][: len(kinds)]
            columns = {f"{side}_pairs": T.LongType(), **dict(zip(names, kinds, strict=True))}
            arrays = ((ids, [pairs, *rest]) for ids, pairs, rest in catalogue.inputs())
            rows = rows.join(self._frame(side, arrays, columns).withColumnRenamed("id", side), side)
            inputs += names
            if len(kinds) == 2:  # nothing is known of an id that has no training pairs
                rows = rows.where(F.col(names[0]) > 0)
        confidence = 1 + self._params._value("alpha") * F.log1p("strength")
        weight = confidence / F.sqrt(F.greatest("user_pairs", F.lit(1)))
        rows = rows.where(F.col("strength") > 0).withColumn("weight", weight.cast("float"))
        parts = [rows.where(~F.col("held_out")), rows.where("held_out")][: 1 + validating]
        return [each.select(*inputs, "weight") for each in parts]

    def _frame(
        self,
        side: str,
        rows: Iterator[tuple[pa.Array, Sequence[Array]]],
        columns: dict[str, T.DataType],
    ) -> DataFrame:
        columns = {"id": self._found.types[side], **columns}
        batches = (pa.record_batch([ids, *map(nested, rest)], list(columns)) for ids, rest in rows)
        schema = T.StructType([T.StructField(*each) for each in columns.items()])
        return frame_of(self._spark, batches, schema)

    def _useful_shards(self, rows: int) -> int:
        largest = self._params._value("batchSize") or rows // _FEWEST_STEPS
        placement = Placement(None, largest, "auto", Cluster(), fewest_rows=ROWS_A_SHARD)
        return choose_workers(self._spark, placement)[0]


def _rating_column(params: NeuralRecommender, dataset: DataFrame) -> str | None:
    """The default one need not be there. If it is, Spark would find it in any case of letters."""
    name: str = params._value("ratingCol")
    if params.isSet("ratingCol") or name in dataset.columns:
        return name or None
    return next((each for each in dataset.columns if each.casefold() == name), None)


def _floats(shape: tuple[int, ...]) -> T.DataType:
    return arrays_of(T.FloatType(), shape)
