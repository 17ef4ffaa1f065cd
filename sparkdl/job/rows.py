"""The rows that a configuration's [data] table names, as arguments of `fit` and `evaluate`."""

import math
import re
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Optional

import pyarrow as pa

import sparkdl
from sparkdl.data.notation import number_pattern
from sparkdl.files import local, output, split
from sparkdl.files.columns import ColumnSpec, require_distinct
from sparkdl.files.spec import Kind, SourceSpec
from sparkdl.job.config import TABLE, Config, require_existing
from sparkdl.model import state_of
from sparkdl.model.encoding import Encoding
from sparkdl.spark import sources
from sparkdl.spark.frames import SparkSource
from sparkdl.spark.session import job_session
from sparkdl.training.inputs.local import LocalSource
from sparkdl.training.inputs.source import Source

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

Session = Optional["SparkSession"]  # None: this process reads the rows

_NUMBER = re.compile(number_pattern(None))
_PLAIN_CLASS = re.compile("0|-?[1-9][0-9]*|true|false")


@dataclass(frozen=True)
class SourceFrame:
    frame: Any  # a DataFrame, or in this process an Arrow table
    columns: ColumnSpec

    def column_arguments(self, model: sparkdl.Model) -> dict[str, Any]:
        columns = self.columns
        return {
            "features": columns.inputs if isinstance(model.input_shape, list) else columns.features,
            "label": columns.labels or None,
            "weight": columns.weight,
        }

    @property
    def in_process(self) -> bool:
        return isinstance(self.frame, pa.Table)

    def renamed(self, names: Sequence[str]) -> "SourceFrame":
        """With these names for its first columns."""
        names = [*names, *self.names[len(names) :]]
        frame = self.frame.rename_columns(names) if self.in_process else self.frame.toDF(*names)
        return replace(self, frame=frame)

    def spelled_as(self, columns: ColumnSpec) -> "SourceFrame":
        """With the wanted `columns` of another file, which may spell them in its own way."""
        spelling = dict(zip(columns.among(self.names).names, columns.names, strict=True))
        return replace(self.renamed([spelling.get(x, x) for x in self.names]), columns=columns)

    def spelled_for(self, model: sparkdl.Model) -> "SourceFrame":
        """A table's model finds its columns by their exact names."""
        encoding = encoding_of(model)
        return (
            self.spelled_as(replace(self.columns, inputs=(encoding.names,))) if encoding else self
        )

    def source(self) -> Source:
        return LocalSource([self.frame]) if self.in_process else SparkSource([self.frame])

    @property
    def names(self) -> list[str]:
        return list(self.frame.column_names if self.in_process else self.frame.columns)

    def count(self) -> int:
        return int(len(self.frame) if self.in_process else self.frame.count())

    def first(self, rows: int) -> "SourceFrame":
        return replace(self, frame=self.frame[:rows] if self.in_process else self.frame.limit(rows))

    def without_gaps(self, names: Sequence[str]) -> "SourceFrame":
        drop = local.without_gaps if self.in_process else sources.without_gaps
        return replace(self, frame=drop(self.frame, names))

    def write(self, location: str, overwrite: bool, escape_formulas: bool) -> None:
        """A CSV file's cells are written as they were read."""
        if self.in_process:
            output.write(local.as_written(self.frame), location, overwrite, escape_formulas)
        else:
            sources.write(sources.as_written(self.frame), location, overwrite, escape_formulas)


def session(name: str, in_process: bool) -> AbstractContextManager[Session]:
    return nullcontext() if in_process else job_session(name)


def encoding_of(model: sparkdl.Model | None) -> Encoding | None:
    """That of a model whose one input is a table's columns."""
    encodings = state_of(model).description.encodings if model else ()
    return encodings[0] if len(encodings) == 1 else None


def describe(
    config: Config, model: sparkdl.Model | None, key: str, location: str | None
) -> SourceSpec:
    """Labelled rows at `location`, which `key` named. Needs no Spark. Without a model, any
    feature may be text."""
    if location is None:
        raise ValueError(f"{key} is missing")
    require_existing(key, location)
    data = config.data
    shape = model.input_shape if model else config.model.input_shape
    listed = shape if isinstance(shape, list | tuple) else ()
    sizes = [size for size in listed if isinstance(size, int)]  # none if several inputs
    table = config.model.network == TABLE or encoding_of(model) is not None
    all_rows = data.types_from == "all rows" if data.types_from else table
    task = config.model.arguments.get("task") if table else None
    ids = model is not None and any(each.integer for each in state_of(model).graph.inputs)
    return SourceSpec(
        location,
        data.columns,
        data.format,
        label_as_text=data.label_as_text,
        width=math.prod(sizes) if sizes else None,
        all_rows=all_rows,
        categories=not model or table or ids,
        known=partial(_as_trained, model, all_rows) if model else by_task(task),
        gaps=table,
        sentences=model is not None and state_of(model).description.tokenizer is not None,
        csv=data.csv,
        skip_invalid=config.training.get("handle_invalid") == "skip",
    )


def of_training(config: Config, model: sparkdl.Model | None) -> dict[str, SourceSpec]:
    """The training rows and any validation rows, by the keys that name them."""
    locations = {"data.train": config.data.train}
    if config.data.validation is not None:
        locations["data.validation"] = config.data.validation
    return {key: describe(config, model, key, at) for key, at in locations.items()}


def with_image_parts(spark: Session, config: Config) -> Config:
    """A folder of images that holds train/ and test/ stands for both sources."""
    data = config.data
    if spark is None or data.train is None:
        return config
    train, validation = sources.parts_of(spark, SourceSpec(data.train, format=data.format))
    validation = data.validation or (None if data.validation_fraction else validation)
    return replace(config, data=data.model_copy(update={"train": train, "validation": validation}))


def by_task(task: object) -> Callable[[ColumnSpec], dict[str, Kind]] | None:
    """The label of a regression is a number, even if it is written as 007."""
    return (lambda found: dict.fromkeys(found.labels, "number")) if task == "regression" else None


def _as_trained(model: sparkdl.Model, all_rows: bool, columns: ColumnSpec) -> dict[str, Kind]:
    kinds: dict[str, Kind] = dict.fromkeys(_trained_as_text(model, columns), "text")
    if all_rows and len(columns.labels) == 1 and (classes := model.class_names):
        target = state_of(model).description.target
        spelt = not all(map(_PLAIN_CLASS.fullmatch, classes))
        kinds.pop(label := columns.labels[0], None)
        if spelt and (target is None or "string" in target.dtype):
            kinds[label] = "text"
    if encoding := encoding_of(model):
        kinds |= dict.fromkeys(() if model.class_names else columns.labels, "number")
        text = {*encoding.text_columns, *(x.name for x in encoding.numbers if x.kind != "number")}
        spelled = ColumnSpec((encoding.names,)).among(columns.features).features
        for name, here in zip(encoding.names, spelled, strict=True):
            kinds[here] = "text" if name in text else "number"
    return kinds


def _trained_as_text(model: sparkdl.Model, columns: ColumnSpec) -> list[str]:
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


def unlabelled(source: SourceSpec, model: sparkdl.Model) -> SourceSpec:
    """Only the columns that `model` reads."""
    columns, encoding = source.columns, encoding_of(model)
    unused = tuple(name for name in columns.names if name not in columns.features)
    inputs = (encoding.names,) if encoding else columns.inputs
    return replace(source, columns=ColumnSpec(inputs), unused=unused)


def read(spark: Session, source: SourceSpec) -> SourceFrame:
    return SourceFrame(*(local.read(source) if spark is None else sources.read(spark, source)))


def read_like(spark: Session, source: SourceSpec, other: SourceFrame) -> SourceFrame:
    """Rows with the columns of `other`, spelled as it spells them."""
    (schema,) = other.source().schemas
    types = dict(zip(schema.names, map(str, schema.types), strict=True))
    kinds: dict[str, Kind] = {"string": "text", "double": "number"}

    def known(found: ColumnSpec) -> dict[str, Kind]:
        pairs = zip(found.names, map(types.get, other.columns.names), strict=True)
        numbered = found.labels if source.label_as_text else ()  # 1.0 and 1 are then one class
        return {name: kinds[its] for name, its in pairs if its in kinds and name not in numbered}

    return read(spark, replace(source, columns=other.columns, known=known)).spelled_as(
        other.columns
    )


def hold_out(rows: SourceFrame, fraction: float, seed: int) -> tuple[SourceFrame, SourceFrame]:
    require_distinct(rows.names, rows.columns.features)
    divide = split.split if rows.in_process else sources.split
    training, validation = divide(rows.frame, rows.columns, fraction, seed)
    return replace(rows, frame=training), replace(rows, frame=validation)


def to_train(
    spark: Session, config: Config, model: sparkdl.Model | None
) -> tuple[SourceFrame, SourceFrame | None]:
    """The training rows, and the validation rows if there are any."""
    data, specs = config.data, of_training(config, model)
    training = read(spark, specs["data.train"])
    if data.validation is not None:
        return training, read_like(spark, specs["data.validation"], training)
    if data.validation_fraction is not None:
        return hold_out(training, data.validation_fraction, data.validation_seed)
    return training, None
