"""What a table's labels are: classes, several labels at once, or quantities."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from sparkdl.data import DataError, parts
from sparkdl.data.schema import column_type
from sparkdl.data.survey import Leaf, Survey
from sparkdl.graph import Array
from sparkdl.model.encoding import Target
from sparkdl.training.inputs.labels import class_dtype

MOST_CLASSES = 10_000
FEW_VALUES = 20  # A label of no more whole numbers than this is a class.

_CAST = "; a quantity needs a column of numbers, with null where it is missing"
_IMPOSSIBLE = -1e4  # the logit of a class that only other labels have


@dataclass(frozen=True)
class Output:
    """A network's output is `offset + scale * y`, so that y = 0 is the best constant guess.
    Both have the shape of a row of it."""

    offset: Array
    scale: Array
    class_names: tuple[str, ...] | None = None


def label_leaves(schema: pa.Schema, labels: Sequence[str]) -> list[Leaf]:
    leaves = []
    for name in labels:
        kind = parts.kind_of(found := column_type(schema, name))
        if kind in (None, "time", "tags") or pa.types.is_temporal(found):
            raise DataError(
                f"column {name!r}: expected text, numbers, booleans or lists of numbers as labels, "
                f"got type {found}"
            )
        leaves.append(Leaf((name,), str(kind), 0 if kind == "list" else MOST_CLASSES, True))
    return leaves


def target_of(survey: Survey, first: int, task: str | None) -> tuple[Target, Output]:
    """The labels are the survey's leaves from number `first` on."""
    labels = [_Label(survey, i) for i in range(first, len(survey.leaves))]
    names = tuple(label.name for label in labels)
    texts = [label for label in labels if label.kind == "text"]
    classes = [label.looks_like_classes for label in labels]
    if task == "regression" or (task is None and not texts and not all(classes)):
        if texts:
            raise DataError(
                f"column {texts[0].name!r}: expected numbers for a regression, got text{_CAST}"
            )
        return Target(names, "regression", "double"), _quantities(labels, survey.repeats)
    if task is None and not all(classes):
        raise DataError(
            f"label: expected all classes or all quantities, got classes in {texts[0].name!r} and "
            f"quantities in {names[classes.index(False)]!r}; fit a model for each"
        )
    dtype = class_dtype([label.sample.type for label in labels])
    lists = [label for label in labels if label.kind == "list"]
    if lists or (labels[1:] and all(label.is_zero_or_one for label in labels)):
        return _marks(labels, dtype, survey.repeats)
    return _classes(labels, dtype)


class _Label:
    def __init__(self, survey: Survey, i: int) -> None:
        leaf, self.sample, self._rows = survey.leaves[i], survey.sampled(i), survey.rows
        self.name, self.kind, self._counts = leaf.name, leaf.kind, survey.counts.get(i)
        if self.kind == "list":
            self.values = leaf.matrix(self.sample)[0]
            if len(lengths := survey.lengths.get(i, set())) != 1:
                found = f"{min(lengths)} to {max(lengths)} values" if lengths else "empty ones"
                raise DataError(f"column {self.name!r}: expected lists of one length, got {found}")
        else:
            self.values = parts.numbers(self.sample)[None]
        self.extent = None if self.kind == "text" else survey.extent(i)

    @property
    def is_zero_or_one(self) -> bool:
        within = self.extent and self.extent.low.min() >= 0 and self.extent.high.max() <= 1
        return bool(within and np.isin(self.values[~np.isnan(self.values)], (0, 1)).all())

    @property
    def looks_like_classes(self) -> bool:
        if self.kind != "number":
            return self.kind == "text" or self.is_zero_or_one
        count = len(self._counts) if self._counts else MOST_CLASSES
        whole = (self.values == np.rint(self.values)).all()
        return bool(whole and (count <= 2 or count <= min(FEW_VALUES, self._rows / 2)))

    def classes(self) -> dict[str, int]:
        """Each one's rows. Numbers are in the order of their values."""
        if self._counts is None:
            raise DataError(
                f"column {self.name!r}: expected at most {MOST_CLASSES:,} classes, got more"
                + '; for a quantity, the task is "regression"' * (self.kind != "text")
            )
        counts = {word: count for word, count in self._counts.items() if word is not None}
        if len(counts) < 2:
            raise DataError(
                f"column {self.name!r}: expected two or more classes, but every row has "
                f"{next(iter(counts))!r}"
            )
        if len(counts) > max(FEW_VALUES, 0.9 * self._rows):
            raise DataError(
                f"column {self.name!r}: expected classes that recur, got {len(counts):,} in "
                f"{self._rows:,} rows" + _CAST * (self.kind == "text")
            )
        if gaps := sorted(counts.keys() & {*parts.GAP_WORDS} - {"None"}):
            warnings.warn(
                f"column {self.name!r} has the text {gaps[0]!r}, which is learnt as a class; if it "
                "stands for a missing label, make it null",
                stacklevel=2,
            )
        by_value = self.kind == "number" and not pa.types.is_boolean(self.sample.type)
        return {word: counts[word] for word in sorted(counts, key=float if by_value else str)}


def _quantities(labels: Sequence[_Label], repeats: Array) -> Output:
    means, deviations = [], []
    for label in labels:
        assert label.extent is not None
        for values, low, high in zip(
            label.values, label.extent.low, label.extent.high, strict=True
        ):
            finite = np.isfinite(values)
            if not finite.any() or max(-low, high) > 1e150:
                raise DataError(f"column {label.name!r}: expected finite labels, of at most 1e150")
            means.append(mean := np.average(values[finite], weights=repeats[finite]))
            variance = np.average((values[finite] - mean) ** 2, weights=repeats[finite])
            deviations.append(variance**0.5 if low < high and variance else (high - low) or 1.0)
    return Output(np.array(means), np.array(deviations))


def _marks(labels: Sequence[_Label], dtype: str, repeats: Array) -> tuple[Target, Output]:
    """Zeros and ones. If every row has a single 1, that is its class."""
    for label in labels:
        if not label.is_zero_or_one:
            raise DataError(f"column {label.name!r}: expected only 0 and 1 as a row's classes")
    names = tuple(label.name for label in labels)
    marks = np.vstack([label.values for label in labels])
    spelled = [
        label.name if label.kind != "list" else f"{label.name}[{i}]" if labels[1:] else str(i)
        for label in labels
        for i in range(len(label.values))
    ]
    shares = (np.nan_to_num(marks) @ repeats + 0.5) / (repeats.sum() + 1)
    sums = marks.sum(axis=0)
    one_hot = len(marks) > 1 and bool((sums[~np.isnan(sums)] == 1).all())
    offset = np.log(shares if one_hot else shares / (1 - shares))
    target = Target(names, "classes" if one_hot else "binary", dtype, one_hot=one_hot)
    return target, Output(offset, np.ones_like(offset), tuple(spelled))


def _classes(labels: Sequence[_Label], dtype: str) -> tuple[Target, Output]:
    """Several columns have a softmax each, or a logit each if all have two classes."""
    names, counts = tuple(label.name for label in labels), [label.classes() for label in labels]
    classes = tuple(map(tuple, counts))
    offset = np.full((max(map(len, counts)), len(labels)), _IMPOSSIBLE)
    for i, each in enumerate(counts):
        offset[: len(each), i] = np.log(np.array([*each.values()]) / sum(each.values()))
    target = Target(names, "classes", dtype, classes)
    named = [[f"{name}={word}" for word in each] for name, each in zip(names, classes, strict=True)]
    if len(labels) == 1:
        offset, spelled = offset[:, 0], classes[0]
    elif len(offset) == 2:
        target = Target(names, "binary", dtype, classes)
        offset, spelled = offset[1] - offset[0], tuple(each[1] for each in named)
    else:
        spelled = tuple(word for each in named for word in each)
    return target, Output(offset, np.ones_like(offset), spelled)
