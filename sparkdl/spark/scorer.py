"""The executor's side of scoring: Arrow columns in, and a prediction out for each row."""

import warnings
from collections import Counter, OrderedDict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from sparkdl.data import DataError, Field, convert
from sparkdl.data.encoder import unseen_message
from sparkdl.data.table_readers import unseen_in
from sparkdl.graph import Array
from sparkdl.model.passes import Passes
from sparkdl.spark.delivery import ShippedModel
from sparkdl.spark.heads import Head
from sparkdl.spark.task import task_threads
from sparkdl.tabular.predictions import rows_at_once, with_nulls
from sparkdl.training.inputs.fields import input_fields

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
        step = rows_at_once(self.values_a_row)
        cuts: list[int] = []
        rows, unseen = 0, Counter[str]()
        for arguments in batches:
            if len(arguments) != len(self.columns):
                raise DataError(f"expected {len(self.columns)} arguments, got {len(arguments)}")
            table = pa.Table.from_arrays(list(arguments), list(self.columns))
            for start in range(0, len(table), step):
                tensors, valid = self._convert(fields, table.slice(start, step), cuts)
                yield with_nulls(self.head(passes.predict(tensors)), valid)
            rows += len(table)
            unseen += unseen_in(table, fields)
        if unseen:
            warnings.warn(unseen_message(unseen), stacklevel=1)
        if any(cuts) and (tokenizer := next(x.tokenizer for x in fields if x.tokenizer)):
            warnings.warn(tokenizer.cut_message(sum(cuts), rows), stacklevel=1)

    def _convert(
        self, fields: Sequence[Field], rows: pa.Table, cuts: list[int]
    ) -> tuple[list[Array], Array]:
        """A column of nothing but nulls may have lost its type, and so would seem too narrow."""
        for name in (name for field in fields if not field.encoding for name in field.columns):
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
