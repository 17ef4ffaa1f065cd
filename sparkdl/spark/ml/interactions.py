"""A DataFrame of users and items, as a recommender's clicks and its two lists of ids."""

import weakref
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import pyarrow as pa
from pyspark import StorageLevel
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from sparkdl import _checks
from sparkdl.data import DataError
from sparkdl.data.schema import column_type
from sparkdl.graph import Array
from sparkdl.spark.frames import check_frame
from sparkdl.spark.naming import picked
from sparkdl.spark.sampling import collected
from sparkdl.spark.schemas import arrow_schema

SIDES = ("user", "item")

_CLICKED = "strength > 0 AND NOT held_out"


@dataclass(frozen=True)
class Side:
    """The names that a DataFrame has for the users' columns, or for the items'."""

    id: str
    features: Sequence[str] = ()


class Interactions:
    """`pairs` has a row for each `user` and `item`: its ratings above 0 added up as `strength`, and
    whether it is `held_out`. It is kept on the executors' disks while this object lives."""

    def __init__(
        self,
        data: DataFrame,
        sides: Sequence[Side],
        rating: str | None,
        indicator: str | None,
        skip_invalid: bool,
    ) -> None:
        check_frame("dataset", data, streaming=False)
        self._sides, self._data = dict(zip(SIDES, sides, strict=True)), data
        if sides[0].id == sides[1].id:
            _checks.refuse("userCol and itemCol", "different columns", sides[0].id)
        self.types = {side: id_type(data, each.id) for side, each in self._sides.items()}
        _require(data, rating, (T.NumericType, T.BooleanType), "numbers as ratings")
        _require(data, indicator, (T.BooleanType,), "booleans that mark validation rows")
        given = {"user": sides[0].id, "item": sides[1].id, "rating": rating, "held_out": indicator}
        self._names = {role: name for role, name in given.items() if name}
        rows = columns_of(data, list(self._names.values())).toDF(*self._names)
        value = F.col("rating").cast("double") if rating else F.lit(1.0)
        rows = rows.select(
            *(as_id(rows, side, kind).alias(side) for side, kind in self.types.items()),
            F.when(F.abs(value) < float("inf"), value).alias("rating"),
            (F.col("held_out").eqNullSafe(True) if indicator else F.lit(False)).alias("held_out"),
        )
        grouped = rows.groupBy(*SIDES, "held_out", F.col("rating").isNull().alias("unrated"))
        strength = F.sum(F.greatest("rating", F.lit(0.0))).alias("strength")
        kept = grouped.agg(strength, F.count("*").alias("rows")).persist(StorageLevel.DISK_ONLY)
        weakref.finalize(self, _released, kept).atexit = False
        self.skipped = self._count_invalid(kept, skip_invalid)
        self.pairs = kept.where(~F.col("unrated")).dropna(subset=SIDES).drop("unrated", "rows")

    def clicks(self) -> DataFrame:
        """The training pairs."""
        return self.pairs.where(_CLICKED)

    def catalogue(self, side: str) -> tuple[pa.Array, Array, pa.Table]:
        """The side's ids in order, how many training pairs each has, and their features."""
        counted = F.count(F.when(F.expr(_CLICKED), True))
        rows = self.pairs.groupBy(F.col(side).alias("id")).agg(counted.alias("pairs"))
        if features := self._sides[side].features:
            rows = rows.join(described(self._data, self._sides[side], self.types[side]), "id")
        table = collected(rows).sort_by("id").combine_chunks()
        ids, counts = (table[name].combine_chunks() for name in ("id", "pairs"))
        return (
            ids,
            counts.to_numpy(),
            table.drop_columns(["id", "pairs"]).rename_columns(list(features)),
        )

    def _count_invalid(self, rows: DataFrame, allowed: bool) -> int:
        faults = {side: F.col(side).isNull() for side in SIDES} | {"rating": F.col("unrated")}
        tests = [*faults.values(), faults["user"] | faults["item"] | faults["rating"]]
        *counts, total = rows.select(*(F.sum(F.when(x, F.col("rows"))) for x in tests)).collect()[0]
        for role, count in zip(faults, counts, strict=True):
            if count and not allowed:
                raise DataError(
                    f"column {self._names[role]!r}: {self._problem(role)} in {count:,}; "
                    'drop those rows, or set handleInvalid to "skip"'
                )
        return int(total or 0)

    def _problem(self, role: str) -> str:
        if role == "rating":
            return "expected a finite rating in each row, got null, NaN or infinity"
        fractional = isinstance(self._data.schema[self._names[role]].dataType, T.FractionalType)
        others = ", a fraction or a number too large to be exact" * fractional
        return f"expected an id in each row, got null{others}"


def id_type(data: DataFrame, name: str) -> T.DataType:
    """That of the column, but for whole numbers that are stored as fractions."""
    kind = _require(data, name, (T.NumericType, T.StringType), "integers or text as ids")
    return T.LongType() if isinstance(kind, T.FractionalType) else kind


def as_id(frame: DataFrame, name: str, kind: T.DataType) -> Column:
    """Null where the column, whose name is plain, holds no id of this type."""
    given = frame.schema[name].dataType
    if not isinstance(given, T.FractionalType):
        return F.expr(f"try_cast({name} AS {kind.simpleString()})")
    # Past these, neighbouring ids may already have been rounded to one.
    limit = {T.FloatType(): 2**24, T.DoubleType(): 2**53}.get(given)
    exact = f"{name} % 1 = 0" + (f" AND abs({name}) < {limit}" if limit else "")
    return F.expr(f"if({exact}, try_cast(try_cast({name} AS long) AS {kind.simpleString()}), null)")


def columns_of(data: DataFrame, names: Sequence[str]) -> DataFrame:
    """Under the names `_0`, `_1`..."""
    schema = arrow_schema(data)
    for name in names:
        column_type(schema, name)
    distinct = list(dict.fromkeys(names))
    frame, columns = picked(data, [], distinct)
    return frame.select(*(columns[distinct.index(x)].alias(f"_{i}") for i, x in enumerate(names)))


def described(data: DataFrame, side: Side, kind: T.DataType) -> DataFrame:
    """Each `id` once, with a column for each feature. Where an id's rows differ, a hash chooses
    among the values that are not null, so the order of the rows does not matter."""
    rows = columns_of(data, [side.id, *side.features])
    chosen = [
        F.max_by(name, F.when(F.col(name).isNotNull(), F.xxhash64(name))).alias(name)
        for name in rows.columns[1:]
    ]
    rows = rows.withColumn("id", as_id(rows, "_0", kind)).dropna(subset="id")
    return rows.groupBy("id").agg(*chosen) if chosen else rows.select("id").distinct()


def with_catalogue(clicks: DataFrame, catalogue: DataFrame, name: str) -> DataFrame:
    """`clicks`, and the other columns that `catalogue` has for the id in their column `name`."""
    features = [each for each in catalogue.columns if each != name]
    kind, plain = id_type(clicks, name), [f"c{i}" for i in range(len(clicks.columns))]
    rows = clicks.toDF(*plain)
    rows = rows.withColumn("id", as_id(rows, plain[clicks.columns.index(name)], kind))
    joined = rows.join(described(catalogue, Side(name, features), kind), "id", "left")
    return joined.drop("id").toDF(*clicks.columns, *features)


def _require(
    data: DataFrame, name: str | None, kinds: tuple[type, ...], expected: str
) -> T.DataType:
    if name is None:
        return T.NullType()
    column_type(arrow_schema(data), name)
    if not isinstance(kind := data.schema[name].dataType, kinds):
        raise DataError(f"column {name!r}: expected {expected}, got type {kind.simpleString()}")
    return kind


def _released(frame: DataFrame) -> None:
    with suppress(Exception):  # the session may have ended
        frame.unpersist()
