"""The rows that a configuration's [data] table names, as arguments of `fit` and `evaluate`."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import sparkdl
from sparkdl.job.config import Config, require_existing
from sparkdl.spark import sources

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession


@dataclass(frozen=True)
class Rows:
    frame: "DataFrame"
    columns: sources.Columns

    def column_arguments(self, model: sparkdl.Model) -> dict[str, Any]:
        several_inputs = isinstance(model.input_shape, list)
        return {
            "features": self.columns.inputs if several_inputs else self.columns.features,
            "label": self.columns.labels,
            "weight": self.columns.weight,
        }


def describe(
    config: Config, model: sparkdl.Model, key: str, location: str | None
) -> sources.Source:
    """Labelled rows at `location`, which `key` named. Needs no Spark."""
    if location is None:
        raise ValueError(f"{key} is missing")
    require_existing(key, location)
    data = config.data
    sizes = [size for size in model.input_shape if isinstance(size, int)]  # none if several inputs
    return sources.Source(
        location,
        data.columns,
        data.format,
        label_as_text=data.label_as_text,
        width=math.prod(sizes) if sizes else None,
        categories=any(each.integer for each in model._state.graph.inputs),
        csv=data.csv,
        skip_invalid=config.training.get("handle_invalid") == "skip",
    )


def unlabelled(source: sources.Source) -> sources.Source:
    columns = source.columns
    unused = tuple(name for name in columns.names if name not in columns.features)
    return replace(source, columns=sources.Columns(columns.inputs), unused=unused)


def read(spark: "SparkSession", source: sources.Source) -> Rows:
    return Rows(*sources.read(spark, source))


def read_like(spark: "SparkSession", source: sources.Source, other: Rows) -> Rows:
    """Rows with the columns of `other`, spelled as it spells them."""
    rows = read(spark, replace(source, columns=other.columns))
    renamed = dict(zip(rows.columns.names, other.columns.names, strict=True))
    names = [renamed.get(name, name) for name in rows.frame.columns]
    return Rows(rows.frame.toDF(*names), other.columns)


def hold_out(rows: Rows, fraction: float, seed: int) -> tuple[Rows, Rows]:
    training, validation = sources.split(rows.frame, rows.columns, fraction, seed)
    return replace(rows, frame=training), replace(rows, frame=validation)
