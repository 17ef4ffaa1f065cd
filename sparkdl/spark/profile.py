"""What each column of a source holds, for `sparkdl init`. Only figures reach the driver."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import pyarrow as pa
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from sparkdl.data import DataError, kinds
from sparkdl.graph import Shape
from sparkdl.spark import sources
from sparkdl.spark.sampling import sampled_shapes
from sparkdl.spark.schemas import arrow_schema
from sparkdl.spark.sources.columns import column

Kind = Literal["number", "text", "array", "image", "other"]

_IDENTIFIER = re.compile(r"(?i:(^|[\W_])(id|key|index|no|nr)\.?)$|[a-z](Id|ID)$")
_DATE = r"^(\d{4}([-/.]\d\d?){2}|(\d\d?[-/.]){2}\d{4}|\d\d?/\d\d?/\d\d)($|[ T])"
# In scripts that have no spaces, a word is taken to be two characters.
_UNSPACED = r"[\p{IsHan}\p{IsHiragana}\p{IsKatakana}\p{IsThai}]{2}"
_WORD, _COMMON_WORD = (rf"{_UNSPACED}|(?<!\S){first}" for first in (r"\p{L}", r"[\p{Ll}\p{Lo}]"))
_CHARACTERS_COUNTED = 1000


@dataclass(frozen=True)
class Profile:
    """`distinct` is counted for text, the label, and whole numbers named as identifiers.
    `whole`, `mean` and `deviation` are measured only for a numeric label. `words` is the mean count
    in the start of a text, and `common_words` of those that have no capital, as a name has."""

    name: str
    kind: Kind
    type: str  # as Spark spells it
    missing: int = 0
    distinct: int | None = None
    shape: Shape = ()
    whole: bool = False
    mean: float = 0.0
    deviation: float = 0.0
    words: float = 0.0
    common_words: float = 0.0


@dataclass(frozen=True)
class Split:
    """Of the rows with no missing value."""

    training: int
    validation: int
    unseen_labels: bool  # whether a validation row has a label that no training row has


class Profiler:
    """The `label`, and the `others` of the source's columns but those `excluded`."""

    def __init__(
        self, spark: SparkSession, source: sources.SourceSpec, label: str, excluded: Sequence[str]
    ) -> None:
        # The header is found by the label's name; only then can the other columns be named.
        only_label = replace(source, columns=sources.ColumnSpec((), (label,)), skip_invalid=True)
        frame, found = sources.read(
            spark, replace(only_label, csv=replace(source.csv, decimal="."))
        )
        left_out = sources.ColumnSpec((tuple(excluded),)).among(frame.columns).features
        counts = Counter([*frame.columns, *left_out, *found.labels])
        names = [name for name in frame.columns if counts[name] == 1]
        wanted = sources.ColumnSpec((tuple(names),), found.labels)
        frame, _ = sources.read(spark, replace(only_label, columns=wanted, categories=True))
        names += found.labels
        self._alias = {name: f"_{i}" for i, name in enumerate(names)}
        self._frame = frame.select(*(column(name).alias(self._alias[name]) for name in names))
        self.rows, (*self.others, self.label) = self._measure(names)

    def split(self, features: Sequence[str], classes: bool, fraction: float) -> Split:
        """As `validation_fraction` will divide the rows."""
        used = tuple(self._alias[name] for name in features)
        label = self._alias[self.label.name]
        complete = self._frame.dropna(subset=[*used, label])
        sides = sources.split(complete, sources.ColumnSpec((used,)), fraction, seed=0)
        # One group for each class, or else one for all.
        key = F.col(label) if classes else F.col(label).isNull()
        training, validation = (
            {row[0]: row[1] for row in side.groupBy(key).count().collect()} for side in sides
        )
        unseen = not validation.keys() <= training.keys()
        return Split(sum(training.values()), sum(validation.values()), unseen)

    def _measure(self, names: Sequence[str]) -> tuple[int, list[Profile]]:
        types = zip(names, arrow_schema(self._frame).types, self._frame.dtypes, strict=True)
        profiles = [Profile(name, _kind(kind), spelled) for name, kind, (_, spelled) in types]
        wanted = [
            _figures(each, F.col(self._alias[each.name]), each is profiles[-1]) for each in profiles
        ]
        flat = [figure for figures in wanted for figure in figures.values()]
        values = iter(self._frame.select(F.count("*"), *flat).collect()[0])
        rows, measured = next(values), []
        for each, figures in zip(profiles, wanted, strict=True):
            found = {name: value for name in figures if (value := next(values)) is not None}
            if found.pop("ragged", False):
                each = replace(each, kind="other", type="lists of several lengths")
            if found.pop("dated", False):
                each = replace(each, kind="other", type="dates")
            measured.append(self._with_shape(replace(each, **found)))
        return rows, measured

    def _with_shape(self, each: Profile) -> Profile:
        if each.kind not in ("array", "image"):
            return each
        frame: DataFrame = self._frame.select(self._alias[each.name]).dropna()
        try:
            return replace(each, shape=sampled_shapes(frame, [each.name], [[each.name]])[0])
        except DataError:  # bytes that are no images, or lists that are all empty
            return replace(each, kind="other")


def _kind(kind: pa.DataType) -> Kind:
    axes, leaf = kinds.layout(kind)
    if kinds.is_image(kind):
        return "image"
    if kinds.is_vector(kind) or (axes and kinds.is_number(leaf)):
        return "array"
    return "text" if kinds.is_text(kind) else "number" if kinds.is_number(kind) else "other"


def _figures(each: Profile, value: Column, is_label: bool) -> dict[str, Column]:
    """Aggregates, by the field of `Profile` that each fills, or by what makes it unusable."""
    if each.kind == "number":
        value = value.cast("double")
        value = F.when(F.abs(value) < math.inf, value)  # Spark's NaN is larger than infinity
    figures = {"missing": F.count("*") - F.count(value)}
    if each.type.startswith("array"):
        length = F.when(value.isNotNull(), F.size(value))
        figures["ragged"] = F.min(length) < F.max(length)
    if each.kind == "text" and not is_label:  # As categories, days would be learnt by heart.
        figures["dated"] = F.avg(value.rlike(_DATE).cast("int")) > 0.5
        start = F.when(value != "", F.substring(value, 1, _CHARACTERS_COUNTED))
        for name, pattern in ("words", _WORD), ("common_words", _COMMON_WORD):
            figures[name] = F.avg(F.regexp_count(start, F.lit(pattern)))
    if each.kind == "text":
        figures["distinct"] = F.count_distinct(value)
    elif each.kind == "number":
        whole, distinct = F.bool_and(value % 1 == 0), F.count_distinct(value)
        if is_label:
            figures |= {"distinct": distinct, "whole": whole}
            figures |= {"mean": F.avg(value), "deviation": F.stddev_pop(value)}
        elif _IDENTIFIER.search(each.name):  # With fractions it is a measure, as a price index is.
            figures["distinct"] = F.when(whole, distinct)
    return figures
