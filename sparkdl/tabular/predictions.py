"""From a model's outputs to the columns that `predict` adds, and adding them in this process."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from sparkdl.data import check_schema
from sparkdl.data.arrays import in_lists, nested
from sparkdl.data.encoder import unseen_message
from sparkdl.data.reader import Reader, tensors_of
from sparkdl.data.table_readers import unseen_in
from sparkdl.graph import Array
from sparkdl.model.logits import as_classifier
from sparkdl.model.passes import ROWS_AT_ONCE, Passes
from sparkdl.model.state import State
from sparkdl.training.inputs.categories import check_categories
from sparkdl.training.inputs.fields import grouped, input_fields

_VALUES_AT_ONCE = 2**21  # Spark's 10,000 rows of images would be gigabytes as floats


@dataclass(frozen=True)
class Predictions:
    """Makes `prediction`, and for classes `probability`, of a batch of outputs.

    `classes` are those of each label column, where they have names. `task` is as a loss's, and
    without one the outputs stay as they are, but for number `named`.
    """

    task: str | None
    classes: tuple[tuple[str, ...], ...] = ()
    dtype: str = "int64"
    one_hot: bool = False
    tags: tuple[str, ...] = ()
    named: int | None = None

    @classmethod
    def of(cls, state: State) -> "Predictions":
        """A model that no fit has told its task is known by its class names or its last layer."""
        description, shapes = state.description, state.output_shapes
        target, names = description.target, description.class_names
        if target is None:
            if len(shapes) == 1 and description.probabilities:
                task = "binary" if shapes[0] in ((), (1,)) else "classes"
            elif len(shapes) == 1 and named_output(state) == 0:
                task = "classes"
            else:
                return cls(None, (names,) if names else (), named=named_output(state))
            return cls(task, (names,), "string") if names else cls(task)
        # The names of one column's classes are those of a text label, or ones that the user set.
        one_class = len(target.names) == 1 and not target.one_hot
        one_class &= target.task == "classes" or (target.task, shapes[0]) == ("binary", (1,))
        if one_class and names and names[1:] and (names,) != target.classes:
            return cls(target.task, (names,), "string")
        return cls(target.task, target.classes, target.dtype, target.one_hot, target.tags)

    @property
    def names(self) -> list[str]:
        return ["prediction", *["probability"] * (self.task in ("classes", "binary"))]

    def reading(self, state: State) -> State:
        """The model whose outputs this takes."""
        return as_classifier(state) if "probability" in self.names else state

    def empty(self, state: State) -> list[pa.Array]:
        """The columns with no rows, for their types."""
        dtypes = [state.description.dtype if x == "float" else x for x in state.output_dtypes]
        pairs = zip(state.output_shapes, dtypes, strict=True)
        return self([np.zeros((0, *shape), dtype) for shape, dtype in pairs])

    def __call__(self, outputs: Sequence[Array]) -> list[pa.Array]:
        if len(outputs) > 1:
            members = named_outputs(self.classes[0] if self.classes else (), self.named, outputs)
            names = [f"output_{i}" for i in range(len(outputs))]
            return [pa.StructArray.from_arrays(members, names)]
        y = outputs[0].astype(np.float64) if self.task else outputs[0]
        y = y.ravel() if math.prod(y.shape[1:]) == 1 else y
        if self.task == "classes":
            return self._of_classes(y)
        if self.task != "binary":
            return [nested(y)]
        yes = np.exp(-np.logaddexp(0, -y))
        if self.tags:
            ends = pa.array(np.append(0, (y > 0).sum(axis=1).cumsum()), pa.int32())
            words = pa.array(self.tags, pa.string()).take((y > 0).nonzero()[1])
            return [pa.ListArray.from_arrays(ends, words), nested(yes)]
        probabilities = np.stack([1 - yes, yes], axis=1) if y.ndim == 1 else yes
        return [self._labels((y > 0).astype(np.int64)), nested(probabilities)]

    def _of_classes(self, logits: Array) -> list[pa.Array]:
        if logits.ndim == 1:  # a function's one logit, of yes against no
            logits = np.stack([np.zeros_like(logits), logits], axis=1)
        if len(self.classes) == 1:  # a network may have spare classes
            logits = logits[:, : len(self.classes[0])]
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        probabilities, best = odds / odds.sum(axis=1, keepdims=True), logits.argmax(axis=1)
        if self.one_hot:
            best = (best[:, None] == np.arange(logits.shape[1])).astype(np.int64)
        if len(self.classes) > 1:
            each = [probabilities[:, : len(words), i] for i, words in enumerate(self.classes)]
            probabilities = np.hstack(each)
        return [self._labels(best), nested(probabilities)]

    def _labels(self, classes: Array) -> pa.Array:
        kind = pa.type_for_alias(self.dtype)
        if not self.classes:
            return in_lists(pa.array(classes.ravel()).cast(kind), classes.shape[1:])
        words = [word for each in self.classes for word in each]
        if self.dtype not in ("string", "bool"):  # booleans beside numbers, or decimals
            words = [{"false": "0", "true": "1"}.get(word, word) for word in words]
        starts = np.cumsum([0, *map(len, self.classes[:-1])])
        places = classes + (starts if len(starts) > 1 else 0)
        return in_lists(pa.array(words).cast(kind).take(places.ravel()), classes.shape[1:])


def predicted(state: State, table: pa.Table, features: Any, skip: bool) -> dict[str, Any]:
    """The new columns by name. An invalid row that is skipped has nulls."""
    head = Predictions.of(state)
    groups = grouped("features", features, len(state.graph.inputs), "inputs")
    fields = input_fields(state.description, groups)
    check_schema(table.schema, fields)
    check_categories(state.description, groups, table.schema)
    reader = Reader(table.schema, fields, skip_invalid=skip, ordered=True)
    passes, pieces = Passes(head.reading(state)), [head.empty(state)]
    step = rows_at_once(sum(f.size for f in fields) + sum(map(math.prod, state.output_shapes)))
    for start in range(0, len(table), step):
        tensors, valid = tensors_of(reader, table.slice(start, step), fields)
        pieces.append(with_nulls(head(passes.predict(tensors)), valid))
    if reader.cut and (tokenizer := next(x.tokenizer for x in fields if x.tokenizer)):
        warnings.warn(tokenizer.cut_message(reader.cut, len(table)), stacklevel=3)
    if unseen := unseen_in(table, fields):
        warnings.warn(unseen_message(unseen), stacklevel=3)
    return dict(zip(head.names, map(pa.chunked_array, zip(*pieces, strict=True)), strict=True))


def rows_at_once(values_a_row: int) -> int:
    return math.ceil(_VALUES_AT_ONCE / values_a_row / ROWS_AT_ONCE) * ROWS_AT_ONCE


def with_nulls(results: list[pa.Array], valid: Array) -> list[pa.Array]:
    """The results of the valid rows, as those of all rows."""
    if valid.all():
        return results
    places = pa.array(np.cumsum(valid) - 1, mask=~valid)
    return [result.take(places) for result in results]


def best_names(scores: Array, names: Sequence[str]) -> pa.Array:
    return pa.array(names, pa.string()).take(scores[:, : len(names)].argmax(axis=1))


def named_outputs(names: Sequence[str], named: int | None, ys: Sequence[Array]) -> list[pa.Array]:
    """Each output as it is, but for number `named`."""
    return [best_names(y, names) if i == named else nested(y) for i, y in enumerate(ys)]


def named_output(state: State) -> int | None:
    """The one flat output with a score for each name. A network may have spare classes. Of a
    transformer's or a table's several labels at once, no one is the best."""
    about = state.description
    if (about.origin or about.encodings) and about.target and about.target.task == "binary":
        return None
    count = len(about.class_names or ())
    types = enumerate(zip(state.output_shapes, state.output_dtypes, strict=True))
    flat = {i: shape[0] for i, (shape, dtype) in types if len(shape) == 1 and dtype == "float"}
    exact = [i for i, size in flat.items() if size == count]
    fitting = exact or [i for i, size in flat.items() if size > count > 0]
    return fitting[0] if len(fitting) == 1 else None
