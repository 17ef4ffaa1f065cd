"""The executor's side of scoring: Arrow columns in, and a prediction out for each row."""

import math
import warnings
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from sparkdl.data import DataError, Field, convert
from sparkdl.graph import Array
from sparkdl.model.passes import ROWS_AT_ONCE, Passes
from sparkdl.spark.delivery import ShippedModel
from sparkdl.spark.heads import Head
from sparkdl.spark.task import task_threads
from sparkdl.training.inputs.fields import input_fields

_VALUES_AT_ONCE = 2**21  # Spark's 10,000 rows of images would be gigabytes as floats
_MODELS_KEPT = 4

_loaded: OrderedDict[object, tuple[Passes, list[Field]]] = OrderedDict()


@dataclass(frozen=True)
class Scorer:
    """`columns` names the arguments. Those that no input reads help an error to find its row.

    `features` are each input's columns. Their fields are made here, so that vocabularies travel
    once, with the model.
    """

    model: ShippedModel
    features: tuple[tuple[str, ...], ...]
    columns: Sequence[str]
    skip_invalid: bool
    head: Head
    values_a_row: int  # in all inputs and outputs

    def __call__(self, batches: Iterator[Sequence[pa.Array]]) -> Iterator[list[pa.Array]]:
        passes, fields = self._open()
        step = math.ceil(_VALUES_AT_ONCE / self.values_a_row / ROWS_AT_ONCE) * ROWS_AT_ONCE
        cuts: list[int] = []
        rows = 0
        for arguments in batches:
            if len(arguments) != len(self.columns):
                raise DataError(f"expected {len(self.columns)} arguments, got {len(arguments)}")
            table = pa.Table.from_arrays(list(arguments), list(self.columns))
            for start in range(0, len(table), step):
                yield self._score(passes, *self._convert(fields, table.slice(start, step), cuts))
            rows += len(table)
        if any(cuts) and (tokenizer := next(x.tokenizer for x in fields if x.tokenizer)):
            warnings.warn(tokenizer.cut_message(sum(cuts), rows), stacklevel=1)

    def _score(self, passes: Passes, tensors: Sequence[Array], valid: Array) -> list[pa.Array]:
        results = self.head(passes.predict(tensors))
        if valid.all():
            return results
        places = pa.array(np.cumsum(valid) - 1, mask=~valid)
        return [result.take(places) for result in results]

    def _convert(
        self, fields: Sequence[Field], rows: pa.Table, cuts: list[int]
    ) -> tuple[list[Array], Array]:
        """A column of nothing but nulls may have lost its type, and so would seem too narrow."""
        for name in (name for field in fields for name in field.columns):
            if pa.types.is_null(rows[name].type):
                alone = [Field((name,), (), "float32")]
                _, valid = convert(rows, alone, skip_invalid=self.skip_invalid)
                return [np.empty((0, *field.shape), field.dtype) for field in fields], valid
        return convert(rows, fields, skip_invalid=self.skip_invalid, on_cut=cuts.append)

    def _open(self) -> tuple[Passes, list[Field]]:
        """Spark reuses a Python worker for many tasks. Fields keep their words' lookups."""
        key = self.model.name, self.features, task_threads()
        if key not in _loaded:
            state = self.model.open()
            _loaded[key] = Passes(state, key[-1]), input_fields(state.description, self.features)
            if len(_loaded) > _MODELS_KEPT:
                _loaded.popitem(last=False)
        _loaded.move_to_end(key)
        return _loaded[key]
