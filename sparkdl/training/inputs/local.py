"""Arrow tables as the source of a fit, which then runs in this process with no JVM."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkdl import _checks
from sparkdl.data import Field, convert, kinds, row_shape
from sparkdl.data.survey import Survey
from sparkdl.training.workers.channel import Placement
from sparkdl.training.workers.local import LocalChannel
from sparkdl.training.workers.spec import WorkerSpec


class LocalSource:
    """`tables` are pyarrow Tables or Datasets."""

    def __init__(self, tables: Sequence[Any]) -> None:
        self._tables = tables
        self.schemas = [table.schema for table in tables]

    def select(self, columns: Sequence[str]) -> None:
        pass

    def row_shape(self, columns: Sequence[str]) -> tuple[int, ...]:
        for batch in _batches(self._tables[0], list(columns)):
            if len(rows := batch.select(list(dict.fromkeys(columns))).drop_null()):
                return row_shape(rows, columns)
        raise ValueError(f"column {columns[0]!r}: the data has no rows to take a shape from")

    def sample(self, columns: Sequence[str], most: int) -> pa.Table:
        table, names = self._tables[0], list(columns)
        count = len(table) if isinstance(table, pa.Table) else table.count_rows()
        chosen = np.sort(np.random.default_rng(0).choice(count, min(most, count), replace=False))
        if not isinstance(table, pa.Table):
            return table.take(chosen, columns={name: pc.field(name) for name in names})
        # Not `take`, which joins the chunks first, and which Arrow lacks for views of text.
        table = table.select(names)
        return pa.concat_tables([table.slice(0, 0), *(table.slice(i, 1) for i in chosen)])

    def distinct(self, column: str, most: int, weight: str | None) -> list[str]:
        found: set[str] = set()
        for batch in _batches(self._tables[0], [column, weight or column]):
            values = kinds.plain(batch.column(column))
            if weight:
                values = _weighing_something(values, batch, weight)
            while "list" in str(values.type).partition("<")[0]:
                values = values.flatten()
            found.update(pc.unique(values).drop_null().cast(pa.string()).to_pylist())
            if len(found) > most:
                break
        return sorted(found)[: most + 1]

    def survey(self, survey: Survey) -> Survey:
        for batch in _batches(self._tables[0], survey.columns):
            survey.add(batch)
        return survey

    @contextmanager
    def channel(self, spec: WorkerSpec, placement: Placement) -> Iterator[LocalChannel]:
        if placement.workers not in (None, 1):
            _checks.refuse("workers", "1 for data that is not a Spark DataFrame", placement.workers)
        with ExitStack() as stack:
            parts = []
            for table in self._tables:
                builder = spec.builder(spec.shard_memory, [], ordered=True)
                for batch in _batches(table, spec.columns):
                    builder.add(batch)
                parts.append(stack.enter_context(builder.finish()))
            yield LocalChannel(spec, parts, placement.shards or 1)

    def close(self) -> None:
        pass


def _weighing_something(values: pa.Array, batch: pa.RecordBatch, weight: str) -> pa.Array:
    """An invalid weight is not 0, so that its row is later blamed for the weight alone."""
    (weights,), valid = convert(batch, [Field((weight,), (), "float64")], skip_invalid=True)
    counted = ~valid
    counted[valid] = weights != 0
    if kinds.is_text(values.type):  # Arrow cannot filter views of text
        values = values.cast(pa.large_string())
    return values.filter(counted)


def _batches(table: Any, columns: list[str]) -> Iterator[pa.RecordBatch]:
    if isinstance(table, pa.Table):
        yield from table.to_batches(max_chunksize=8192)
    else:  # by expression, since a plain name with a dot would be taken for a nested field
        yield from table.to_batches(columns={name: pc.field(name) for name in columns})
