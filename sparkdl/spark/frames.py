"""DataFrames as the source of a fit."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

import pyarrow as pa
from pyspark import StorageLevel
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, UserDefinedType

from sparkdl import _checks
from sparkdl.data.survey import Survey
from sparkdl.spark import batches, split
from sparkdl.spark.sampling import sampled_rows, sampled_shapes
from sparkdl.spark.schemas import arrow_schema
from sparkdl.spark.stage import Stage
from sparkdl.spark.surveying import surveyed
from sparkdl.spark.turns import turn
from sparkdl.training.workers.channel import Placement
from sparkdl.training.workers.spec import WorkerSpec


def check_frame(name: str, frame: Any, streaming: bool) -> None:
    if not hasattr(frame, "mapInArrow"):
        _checks.refuse(name, "a Spark DataFrame", frame)
    if not streaming and frame.isStreaming:
        raise ValueError(f"{name}: expected a DataFrame that ends, got a streaming one")


def weight_in(frame: DataFrame, name: str) -> Column:
    """A column of row weights as doubles. A row may hold its weight in a list of one."""
    weight, kind = F.col(name), frame.schema[name].dataType
    if isinstance(kind, UserDefinedType):
        from pyspark.ml.functions import vector_to_array

        return F.get(F.when(weight.isNotNull(), vector_to_array(weight)), 0)
    while isinstance(kind, ArrayType):
        weight, kind = F.get(weight, 0), kind.elementType
    return weight.cast("double")


def without_weightless(frame: DataFrame, weight: str) -> DataFrame:
    """An invalid weight is not 0, so that its row is later blamed for the weight alone."""
    return frame.where(~weight_in(frame, weight).eqNullSafe(0))


class SparkSource:
    def __init__(self, frames: Sequence[Any]) -> None:
        for frame in frames:
            check_frame("data", frame, streaming=False)
        self._frames: Sequence[DataFrame] = frames
        self.schemas = [arrow_schema(frame) for frame in frames]
        self._parts: list[split.Part] = []
        self._cached: DataFrame | None = None

    def select(self, columns: Sequence[str]) -> None:
        self._parts = [split.Part.of(frame, i, columns) for i, frame in enumerate(self._frames)]

    def row_shape(self, columns: Sequence[str]) -> tuple[int, ...]:
        part, names = self._parts[0], list(dict.fromkeys(columns))
        rows = part.frame.select(*[part.aliases[name] for name in names])
        with turn(rows.sparkSession):
            return sampled_shapes(rows, names, [columns])[0]

    def sample(self, columns: Sequence[str], most: int) -> pa.Table:
        part = self._parts[0]
        rows = part.frame.select(*[part.aliases[name] for name in columns])
        with turn(rows.sparkSession):
            return sampled_rows(rows, most).rename_columns(list(columns))

    def distinct(self, column: str, most: int, weight: str | None) -> list[str]:
        part = self._parts[0]
        if self._cached is None:  # or the stage would compute the source a second time
            self._cached = part.frame.persist(StorageLevel.DISK_ONLY)
        rows = without_weightless(self._cached, part.aliases[weight]) if weight else self._cached
        values = rows.select(F.col(part.aliases[column]).alias("value"))
        while isinstance(values.schema[0].dataType, ArrayType):
            values = values.select(F.explode("value").alias("value"))
        text = values.select(F.col("value").cast("string")).dropna().distinct()
        with turn(text.sparkSession):
            return [row[0] for row in text.limit(most + 1).collect()]

    def survey(self, survey: Survey) -> Survey:
        with turn(self._frames[0].sparkSession):
            return surveyed(self._frames[0], survey)

    @contextmanager
    def channel(self, spec: WorkerSpec, placement: Placement) -> Iterator[Stage]:
        if "__main__" in spec.modules:
            raise ValueError(
                "a registered primitive or loss is defined in the main script or a notebook, which "
                "executors cannot import: move it to a module, and ship that with --py-files"
            )
        spark = self._frames[0].sparkSession
        row_bytes = max(batches.row_bytes(each, spec.fields) for each in self.schemas)
        with (
            turn(spark),
            batches.bounded(spark, row_bytes),
            closing(Stage(spark, self._parts, spec, placement)) as stage,
        ):
            yield stage

    def close(self) -> None:
        if self._cached is not None:
            self._cached.unpersist()
