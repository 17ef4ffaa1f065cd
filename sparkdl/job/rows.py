"""The rows that a configuration's [data] table names, as arguments of `fit` and `evaluate`."""

import math
import re
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import sparkdl
from sparkdl.job.config import Config, require_existing
from sparkdl.model import state_of
from sparkdl.spark import sources
from sparkdl.spark.sources.csv_layout import number_pattern

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

_NUMBER = re.compile(number_pattern(None))


@dataclass(frozen=True)
class SourceFrame:
    frame: "DataFrame"
    columns: sources.ColumnSpec

    def column_arguments(self, model: sparkdl.Model) -> dict[str, Any]:
        several_inputs = isinstance(model.input_shape, list)
        return {
            "features": self.columns.inputs if several_inputs else self.columns.features,
            "label": self.columns.labels or None,
            "weight": self.columns.weight,
        }


def describe(
    config: Config, model: sparkdl.Model | None, key: str, location: str | None
) -> sources.SourceSpec:
    """Labelled rows at `location`, which `key` named. Needs no Spark. Without a model, any
    feature may be text."""
    if location is None:
        raise ValueError(f"{key} is missing")
    require_existing(key, location)
    data = config.data
    shape = model.input_shape if model else config.model.input_shape
    listed = shape if isinstance(shape, list | tuple) else ()
    sizes = [size for size in listed if isinstance(size, int)]  # none if several inputs
    return sources.SourceSpec(
        location,
        data.columns,
        data.format,
        label_as_text=data.label_as_text,
        width=math.prod(sizes) if sizes else None,
        categories=not model or any(each.integer for each in state_of(model).graph.inputs),
        text=partial(_trained_as_text, model) if model else None,
        sentences=model is not None and state_of(model).description.tokenizer is not None,
        csv=data.csv,
        skip_invalid=config.training.get("handle_invalid") == "skip",
    )


def of_training(config: Config, model: sparkdl.Model | None) -> dict[str, sources.SourceSpec]:
    """The training rows and any validation rows, by the keys that name them."""
    locations = {"data.train": config.data.train}
    if config.data.validation is not None:
        locations["data.validation"] = config.data.validation
    return {key: describe(config, model, key, at) for key, at in locations.items()}


def _trained_as_text(model: sparkdl.Model, columns: sources.ColumnSpec) -> list[str]:
    """Codes such as A12 and 101 are text, even in a file that begins with digits only."""
    groups = columns.inputs if isinstance(model.input_shape, list) else [columns.features]
    known = {
        (each.input, each.column): each.values for each in state_of(model).description.vocabularies
    }
    words = {
        name: known.get((i, j), ())
        for i, names in enumerate(groups)
        for j, name in enumerate(names)
    }
    if len(columns.labels) == 1:
        words.setdefault(columns.labels[0], tuple(model.class_names or ()))
    return [name for name, each in words.items() if _came_from_text(each)]


def _came_from_text(words: tuple[str, ...]) -> bool:
    """A word such as 7.0 may be from a column of numbers that shares the vocabulary."""
    others = [word for word in words if not _NUMBER.match(word)]
    return bool(others) and not any(_NUMBER.match(word) and word.endswith(".0") for word in words)


def unlabelled(source: sources.SourceSpec) -> sources.SourceSpec:
    columns = source.columns
    unused = tuple(name for name in columns.names if name not in columns.features)
    return replace(source, columns=sources.ColumnSpec(columns.inputs), unused=unused)


def read(spark: "SparkSession", source: sources.SourceSpec) -> SourceFrame:
    return SourceFrame(*sources.read(spark, source))


def read_like(spark: "SparkSession", source: sources.SourceSpec, other: SourceFrame) -> SourceFrame:
    """Rows with the columns of `other`, spelled as it spells them."""
    types = dict(other.frame.dtypes)

    def text(found: sources.ColumnSpec) -> list[str]:
        pairs = zip(found.names, other.columns.names, strict=True)
        numbered = found.labels if source.label_as_text else ()  # 1.0 and 1 are then one class
        return [name for name, its in pairs if types[its] == "string" and name not in numbered]

    rows = read(spark, replace(source, columns=other.columns, text=text))
    renamed = dict(zip(rows.columns.names, other.columns.names, strict=True))
    names = [renamed.get(name, name) for name in rows.frame.columns]
    return SourceFrame(rows.frame.toDF(*names), other.columns)


def hold_out(rows: SourceFrame, fraction: float, seed: int) -> tuple[SourceFrame, SourceFrame]:
    training, validation = sources.split(rows.frame, rows.columns, fraction, seed)
    return replace(rows, frame=training), replace(rows, frame=validation)
