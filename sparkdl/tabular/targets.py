"""What a table's labels are: classes, several labels at once, or quantities."""

import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa

from sparkdl.data import DataError, parts
from sparkdl.data.notation import MISSING
from sparkdl.data.schema import column_type
from sparkdl.data.survey import Extent, Leaf, Survey
from sparkdl.data.vocabulary import warn_of_lookalikes
from sparkdl.graph import Array
from sparkdl.model.encoding import Target
from sparkdl.training.inputs.labels import class_dtype

MOST_CLASSES = 10_000
FEW_VALUES = 20  # A label of no more whole numbers than this is a class.

_CAST = "; a quantity needs a number, or a gap, in each row"
_IMPOSSIBLE = -1e4  # the logit of a class that only other labels have


@dataclass(frozen=True)
class Output:
    """A network's output is `offset + scale * y`, so that y = 0 is the best constant guess.
    Both have the shape of a row of it."""

    offset: Array
    scale: Array
    class_names: tuple[str, ...] | None = None


def label_leaves(
    schema: pa.Schema, labels: Sequence[str], missing: Sequence[str] | None
) -> list[Leaf]:
    """A pandas categorical has said what its classes are, so each of its texts is one."""
    leaves, marks = [], ("", *(MISSING if missing is None else missing))
    for name in labels:
        kind = parts.kind_of(found := column_type(schema, name))
        if kind in (None, "time") or pa.types.is_temporal(found):
            raise DataError(
                f"column {name!r}: expected text, numbers, booleans or lists of them as labels, "
                f"got type {found}"
            )
        if kind == "tags" and labels[1:]:
            raise DataError(f"column {name!r}: a list of text must be the only label")
        gaps = () if pa.types.is_dictionary(schema.field(name).type) else marks
        leaves.append(Leaf((name,), str(kind), 0 if kind == "list" else MOST_CLASSES, True, gaps))
    return leaves


def target_of(survey: Survey, first: int, task: str | None) -> tuple[Target, Output]:
    """The labels are the survey's leaves from number `first` on."""
    labels = [_Label(survey, i, task) for i in range(first, len(survey.leaves))]
    names = tuple(label.name for label in labels)
    if labels[0].kind == "tags" and task != "regression":
        return _tags(labels[0], survey.rows)
    texts = [label for label in labels if label.kind in ("text", "tags")]
    classes = [label.looks_like_classes for label in labels]
    if task == "regression" or (task is None and not texts and not all(classes)):
        if texts:
            raise DataError(
                f"column {texts[0].name!r}: expected numbers for a regression, got text{_CAST}"
            )
        marks = {label.decimal for label in labels} - {None}
        if len(marks) > 1:
            raise DataError("label: expected one decimal mark in all columns, got both")
        target = Target(names, "regression", "double", decimal=next(iter(marks), None))
        return target, _quantities(labels, survey.repeats)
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
    """Text that spells a quantity has the kind "number", and a `decimal` mark."""

    def __init__(self, survey: Survey, i: int, task: str | None) -> None:
        leaf, self.sample, self._rows = survey.leaves[i], survey.sampled(i), survey.rows
        self.name, self.kind, self._counts = leaf.name, leaf.kind, survey.counts.get(i)
        self.extent = None if self.kind in ("text", "tags") else survey.extent(i)
        self.decimal = self._decimal_mark(task) if self.kind == "text" else None
        if self.kind == "list":
            self.values = leaf.matrix(self.sample)[0]
            if len(lengths := survey.lengths.get(i, set())) != 1:
                found = f"{min(lengths)} to {max(lengths)} values" if lengths else "empty ones"
                raise DataError(f"column {self.name!r}: expected lists of one length, got {found}")
        elif self.kind != "tags":
            self.values = parts.numbers(self.sample, self.decimal or ".")[None]
        if self.decimal:
            self.kind, self.extent = "number", Extent.of(self.values)

    def _decimal_mark(self, task: str | None) -> Literal[".", ","] | None:
        """Text is a quantity if the task says so, or if it has many numbers that are no codes."""
        texts = sorted(map(str, self._counts or set(self.sample.to_pylist())))
        words = parts.without_gaps(pa.array(texts, pa.large_string())).to_pylist()
        codes = self._counts and len(words) <= 0.9 * self._rows and all(map(str.isdecimal, words))
        named = task == "classification" or (not task and (codes or len(words) <= FEW_VALUES))
        if named or not parts.are_numbers(words):
            return None
        return parts.decimal_mark(words, f"column {self.name!r}")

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
                + '; for a quantity, the task is "regression"' * (self.kind == "number")
            )
        found = Counter({word: n for word, n in self._counts.items() if word is not None})
        counts = parts.with_truths_joined(found)
        if len(counts) < 2:
            raise DataError(
                f"column {self.name!r}: expected two or more classes, but every row has "
                f"{next(iter(counts), [])!r}"
            )
        if len(counts) > max(FEW_VALUES, 0.9 * counts.total()):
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
        warn_of_lookalikes(counts, f"column {self.name!r}")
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


def _tags(label: _Label, rows: int) -> tuple[Target, Output]:
    """A list of text: each word is a label that a row has or lacks."""
    counts = label.classes()
    shares = (np.minimum([*counts.values()], rows) + 0.5) / (rows + 1)
    output = Output(np.log(shares / (1 - shares)), np.ones_like(shares), tuple(counts))
    return Target((label.name,), "binary", "string", tags=tuple(counts)), output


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
