"""A fitted recommender, with the methods and the schemas of Spark's `ALSModel`."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pyspark import ml
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from sparkdl import _checks
from sparkdl.model import Model, state_of
from sparkdl.spark.frames import check_frame
from sparkdl.spark.ml.interactions import SIDES, Side, as_id, columns_of, described, id_type
from sparkdl.spark.ml.params import with_accessors
from sparkdl.spark.ml.persistence import Persistent
from sparkdl.spark.ml.recommender_params import RecommendationParams
from sparkdl.spark.retrieval import Vectors, nearest
from sparkdl.spark.scoring import score
from sparkdl.training.history import History


@dataclass
class Factors:
    """`frame` has each known `id` and its `vector`. `tower` makes others' from their features."""

    frame: DataFrame
    tower: Model | None

    @cached_property
    def rows(self) -> int:
        return self.frame.count()

    @cached_property
    def width(self) -> int:
        return len(self.frame.take(1)[0].vector)

    def measured(self, rows: int, width: int) -> None:
        """For a caller who knows them, and saves the jobs that would count."""
        vars(self).update(rows=rows, width=width)

    def features_in(self, data: DataFrame) -> list[str]:
        """None of them if `data` has none. With some, the rest are wanted too."""
        encodings = state_of(self.tower).description.encodings if self.tower else ()
        names = [name for each in encodings if each for name in each.names]
        return [] if set(names).isdisjoint(data.columns) else names

    def added_to(self, rows: DataFrame, id_: str, features: list[str], name: str) -> DataFrame:
        """With the vector of the plain column `id_` as `name`, or null if there is none."""
        known = self.frame.toDF(f"{name}_id", name)
        key = as_id(rows, id_, known.schema[0].dataType)
        rows = rows.join(known, key == F.col(f"{name}_id"), "left").drop(f"{name}_id")
        if not (self.tower and features):
            return rows
        rows = score(self.tower, rows, features, output=f"{name}_new")
        return rows.withColumn(name, F.coalesce(name, f"{name}_new")).drop(f"{name}_new")

    def among(self, data: DataFrame | None, column: str) -> Vectors:
        """Those of the ids in `data` that are known, or that it describes."""
        if data is None:
            return Vectors(self.frame, self.rows)
        check_frame("dataset", data, streaming=False)
        id_type(data, column)
        side = Side(column, self.features_in(data))
        rows = described(data, side, self.frame.schema["id"].dataType)
        found = self.added_to(rows, "id", rows.columns[1:], "vector")
        return Vectors(found.select("id", "vector").dropna(), rows.count())


@with_accessors
class NeuralRecommenderModel(ml.Model, RecommendationParams, Persistent):
    """What `NeuralRecommender.fit` gives. `history` is that of the fit, and is not saved.

    A score is the inner product of a user's factors and an item's. In a DataFrame of ids,
    one that the fit did not see gets its factors from the feature columns, if they are there.
    """

    history: History | None = None
    _source: object = None  # which keeps the clicks cached for as long as it lives

    def __init__(self, parts: Mapping[str, Any]) -> None:
        super().__init__()
        self._parts = dict(parts)
        self._factors = {x: Factors(parts[f"{x}s"], parts.get(f"{x}-tower")) for x in SIDES}

    @property
    def rank(self) -> int:
        return self._factors["item"].width

    @property
    def userFactors(self) -> DataFrame:
        """Each user's `id` and `features`."""
        return self._factors["user"].frame.toDF("id", "features")

    @property
    def itemFactors(self) -> DataFrame:
        """Each item's `id` and `features`."""
        return self._factors["item"].frame.toDF("id", "features")

    def recommendForAllUsers(self, numItems: int, *, items: DataFrame | None = None) -> DataFrame:
        """Each user, and as `recommendations` the best items with their `rating`. With `items`,
        they are chosen among those."""
        return self._recommended("user", None, "item", items, _checks.integer("numItems", numItems))

    def recommendForAllItems(self, numUsers: int, *, users: DataFrame | None = None) -> DataFrame:
        return self._recommended("item", None, "user", users, _checks.integer("numUsers", numUsers))

    def recommendForUserSubset(
        self, dataset: DataFrame, numItems: int, *, items: DataFrame | None = None
    ) -> DataFrame:
        """One row for each distinct user of `dataset` who has factors."""
        check_frame("dataset", dataset, streaming=False)
        count = _checks.integer("numItems", numItems)
        return self._recommended("user", dataset, "item", items, count)

    def recommendForItemSubset(
        self, dataset: DataFrame, numUsers: int, *, users: DataFrame | None = None
    ) -> DataFrame:
        check_frame("dataset", dataset, streaming=False)
        count = _checks.integer("numUsers", numUsers)
        return self._recommended("item", dataset, "user", users, count)

    def _recommended(
        self, side: str, asked: DataFrame | None, other: str, among: DataFrame | None, k: int
    ) -> DataFrame:
        own, theirs = self._value(f"{side}Col"), self._value(f"{other}Col")
        queries = self._factors[side].among(asked, own)
        items, seen = self._factors[other].among(among, theirs), None
        if self._value("excludeSeen"):
            seen = self._parts["clicks"].select(side, other).toDF("query", "item")
            if asked is not None:
                seen = seen.join(queries.frame.select(F.col("id").alias("query")), "query", "semi")
        found = nearest(queries, items, k, self.rank, seen)
        kind: Any = found.schema["neighbours"].dataType
        members = zip((theirs, "rating"), kind.elementType, strict=True)
        renamed = T.StructType([T.StructField(name, each.dataType) for name, each in members])
        listed = F.col("neighbours").cast(T.ArrayType(renamed))
        return found.select("id", listed).toDF(own, "recommendations")

    def _transform(self, dataset: DataFrame) -> DataFrame:
        check_frame("dataset", dataset, streaming=True)
        names, added = dataset.columns, self._value("predictionCol")
        if added.casefold() in map(str.casefold, names):
            raise ValueError(f"the data has a column {added!r} already: drop it, or rename one")
        plain = [f"_{i}" for i in range(len(names))]
        rows, spelt = dataset.toDF(*plain), dict(zip(names, plain, strict=True))
        for side, factors in self._factors.items():
            column, features = self._value(f"{side}Col"), factors.features_in(dataset)
            id_type(dataset, column)
            columns_of(dataset, features)
            rows = factors.added_to(rows, spelt[column], [spelt[x] for x in features], side)
        products = F.zip_with(*SIDES, lambda a, b: a * b)
        total = F.aggregate(products, F.lit(0.0), lambda a, b: a + b)
        rows = rows.select(*plain, total.cast("float").alias("score"))
        if self._value("coldStartStrategy") == "drop":
            rows = rows.dropna(subset="score")
        score_or_nan = F.coalesce("score", F.lit(float("nan")).cast("float"))
        return rows.select(*plain, score_or_nan).toDF(*names, added)
