"""What an estimator learns from the data before it trains. Only a few figures reach the driver."""

import math
import re
import warnings
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from pyspark import StorageLevel
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from sparkdl import _checks
from sparkdl.data import DataError, Field, check_schema, kinds
from sparkdl.data.schema import column_type, fixed_width
from sparkdl.graph import Shape
from sparkdl.spark.frames import check_frame, weight_in, without_weightless
from sparkdl.spark.ml.screening import screened
from sparkdl.spark.naming import key_columns, picked
from sparkdl.spark.sampling import sampled_shapes
from sparkdl.spark.schemas import arrow_schema
from sparkdl.training.workers.pool import without_weight

MOST_CLASSES = 10_000  # in a network that is sized from the data

# Spark's tuners leave the column by which they split the rows in each part.
FOLD = re.compile(r"(CrossValidator|TrainValidationSplit)_\w+_rand")


class DatasetStats:
    """The first question keeps the columns on the executors' disks, so that the source is still
    computed once. `indicator` names a column that is true in validation rows. A row whose
    `weight` is k counts k times."""

    def __init__(
        self, data: DataFrame, columns: Sequence[str], weight: str | None, indicator: str | None
    ) -> None:
        check_frame("dataset", data, streaming=False)
        self._used = list(dict.fromkeys([*columns, *filter(None, [weight, indicator])]))
        self.schema = schema = arrow_schema(data)
        self.types = {name: column_type(schema, name) for name in self._used}
        if indicator and not pa.types.is_boolean(self.types[indicator]):
            _checks.refuse("validationIndicatorCol", "booleans", str(self.types[indicator]))
        if weight:
            check_schema(schema, [Field((weight,), (), "float32", "weight")])
        self._attributes = {each.name: each.metadata.get("ml_attr", {}) for each in data.schema}
        self._data, self._weight, self._indicator = data, weight, indicator
        keys = key_columns(data, self._used)
        self._names = [*keys, *self._used]
        frame, selected = picked(data, keys, self._used)
        self._frame = frame.select(*selected).toDF(*(f"_{i}" for i in range(len(selected))))
        self._persisted = False
        self._skipping: Sequence[Field] = ()

    def require_weight(self) -> None:
        """Or the first question would find that there are no rows, and not why."""
        none_counts = self._weight and self._counted(self._training()).isEmpty()
        if none_counts and (rows := self._training().count()):
            raise without_weight(self._weight, "training", rows)

    def require_numbers(self, groups: Sequence[Sequence[str]]) -> None:
        """Text counts as one value, so a network would refuse its size and not its type."""
        for name in (name for group in groups for name in group):
            if kinds.is_text(kinds.layout(self.types[name])[1]):
                check_schema(self.schema, [Field((name,), (), "float32")])

    def skip_invalid(self, fields: Sequence[Field]) -> None:
        """From now on, the label of a row that is invalid in these fields does not count."""
        check_schema(self.schema, fields)
        self._skipping = fields

    def parts(self) -> tuple[DataFrame, DataFrame | None]:
        """The training rows and the validation rows."""
        if not self._indicator:
            return self._frame.toDF(*self._names), None
        validation = self._kept().where(self._column(self._indicator))
        return self._training().toDF(*self._names), validation.toDF(*self._names)

    def shapes(self, groups: Sequence[Sequence[str]]) -> list[Shape]:
        """The shape of a row of each group of joined columns."""
        widths = [[self._stated_width(name) for name in group] for group in groups]
        if all(map(all, widths)):
            return [(sum(group),) for group in widths]
        names = list(dict.fromkeys(name for group in groups for name in group))
        rows = self._counted(self._training()).select(*map(self._column, names))
        return sampled_shapes(rows, names, groups)

    def rows(self) -> int:
        return self._counted(self._training()).count()

    def class_names(self, label: str) -> list[str]:
        labels = self._labels(self._training(), label).select(self._column(label))
        found = labels.dropna().distinct()
        names = sorted(row[0] for row in found.limit(MOST_CLASSES + 1).collect())
        _check_classes(label, len(names))
        return names

    def classes(self, label: str, ignored: int | None) -> int:
        """As in Spark's own classifiers: what the column's metadata says, or the largest + 1."""
        stated = self._attributes[label]
        count = stated.get("num_vals") or len(stated.get("vals", ()))
        if stated.get("type") == "binary":
            count = 2
        if not count and self._is_scalar(label):
            value = self._finite(label)
            counted = ~value.eqNullSafe(F.lit(ignored))
            whole = F.when((value % 1 == 0) & (value >= 0) & counted, value)
            labels = self._labels(self._kept(), label)
            least, largest = labels.select(F.min(whole), F.max(whole)).collect()[0]
            count = int(largest or 0) + 1
            if least == 1 < largest < MOST_CLASSES and self._kept().where(value == 0).isEmpty():
                self._object_to_no_zero(label, count)
        _check_classes(label, count)
        return int(count)

    def scale(self, label: str) -> tuple[float, float]:
        """The label's deviation and mean, rounded so that the order of the rows does not show."""
        if not self._is_scalar(label):
            return 1.0, 0.0
        value = self._finite(label)
        labels = self._labels(self._training(), label)
        if self._weight:
            weight = weight_in(labels, self._alias(self._weight))
            deviation, mean = _weighted_moments(labels, value, weight)
        else:
            deviation, mean = labels.select(F.stddev_pop(value), F.avg(value)).collect()[0]
        if not deviation or not math.isfinite(deviation):
            return 1.0, float(f"{mean or 0:.6g}")
        digits = 1 - math.floor(math.log10(deviation))
        return round(deviation, digits), round(mean, digits)

    def fingerprint(self) -> str:
        """The same for the same rows in any order."""
        hashed = F.xxhash64(*map(self._column, self._used)).cast("decimal(38, 0)")
        return str(tuple(self._kept().select(F.count("*"), F.sum(hashed)).collect()[0]))

    def close(self) -> None:
        if self._persisted:
            self._frame.unpersist()

    def _object_to_no_zero(self, label: str, count: int) -> None:
        """A fold may lack a rare class. The tuner's last fit has all rows, and settles it."""
        metadata = {"ml_attr": {"type": "nominal", "num_vals": count}}
        problem = (
            f"column {label!r}: expected a class from 0 to {count - 2}, got {count - 1} and no 0; "
            "the labels seem to be counted from 1, so subtract 1\n"
            "  If class 0 merely has no row here, state the classes: "
            f"data.withMetadata({label!r}, {metadata})"
        )
        if not any(map(FOLD.fullmatch, self._data.columns)):
            raise DataError(problem)
        warnings.warn(f"in a fold, which is trained on all the same: {problem}", stacklevel=2)

    def _labels(self, rows: DataFrame, label: str) -> DataFrame:
        """The rows that count, with the label and the weight among their columns."""
        rows = self._counted(rows)
        if self._skipping:
            return screened(rows, self._names, self._skipping, [label, self._weight or label])
        return rows

    def _counted(self, rows: DataFrame) -> DataFrame:
        return without_weightless(rows, self._alias(self._weight)) if self._weight else rows

    def _kept(self) -> DataFrame:
        # Spark knows a cache by its plan, so ours could be the caller's, which must stay.
        levels = (frame.storageLevel for frame in (self._frame, self._data))
        if not any(level.useDisk or level.useMemory for level in levels):
            self._frame, self._persisted = self._frame.persist(StorageLevel.DISK_ONLY), True
        return self._frame

    def _training(self) -> DataFrame:
        if not self._indicator:
            return self._kept()
        return self._kept().where(~self._column(self._indicator).eqNullSafe(True))

    def _alias(self, name: str) -> str:
        return f"_{self._names.index(name)}"

    def _column(self, name: str) -> Column:
        return F.col(self._alias(name))

    def _is_scalar(self, name: str) -> bool:
        return kinds.is_number(self.types[name])

    def _finite(self, name: str) -> Column:
        value = self._column(name).cast("double")
        largest = float(np.finfo(np.float32).max)  # and Spark's NaN is larger than any number
        return F.when(F.abs(value) <= largest, value)

    def _stated_width(self, name: str) -> int:
        """Or 0. VectorAssembler records a vector's size."""
        if kinds.is_vector(self.types[name]):
            return int(self._attributes[name].get("num_attrs", 0))
        return fixed_width(self.types[name]) or 0


def _weighted_moments(rows: DataFrame, value: Column, weight: Column) -> tuple[float, float]:
    """The deviation and the mean. In two passes, since squares about zero would cancel."""
    rows = rows.where(value.isNotNull() & (weight > 0) & (weight < math.inf))
    sums = F.sum(weight), F.sum(weight * value), F.min(value), F.max(value)
    total, weighted, least, largest = rows.select(*sums).collect()[0]
    if least == largest:
        return 0.0, least
    mean = weighted / total
    squares = rows.select(F.sum(weight * (value - mean) ** 2)).collect()[0][0]
    return math.sqrt(squares / total), mean


def _check_classes(label: str, count: int) -> None:
    if count > MOST_CLASSES:
        raise DataError(
            f"column {label!r}: expected at most {MOST_CLASSES:,} classes, counted from 0, got "
            f"{count:,} or more; use NeuralRegressor for quantities, or give a network"
        )
