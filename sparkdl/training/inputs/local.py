"""Training in this process, which is a pool of one worker with no JVM and no channel."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from sparkdl import _checks
from sparkdl._memory import aligned_zeros
from sparkdl.data import Field, Shard, convert, kinds
from sparkdl.engine.cpu import usable_cores
from sparkdl.exchange import Message, SparseRows
from sparkdl.graph import Array
from sparkdl.training.inputs.source import Placement
from sparkdl.training.workers.spec import WorkerSpec
from sparkdl.training.workers.worker import Worker


class LocalSource:
    """`tables` are pyarrow Tables or Datasets."""

    def __init__(self, tables: Sequence[Any]) -> None:
        self._tables = tables
        self.schemas = [table.schema for table in tables]

    def select(self, columns: Sequence[str]) -> None:
        pass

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

    @contextmanager
    def channel(self, spec: WorkerSpec, placement: Placement) -> Iterator["_OneWorker"]:
        if placement.workers not in (None, 1):
            _checks.refuse("workers", "1 for data that is not a Spark DataFrame", placement.workers)
        with ExitStack() as stack:
            shards = []
            for table in self._tables:
                builder = spec.builder(spec.shard_memory, [], ordered=True)
                for batch in _batches(table, spec.columns):
                    builder.add(batch)
                shards.append(stack.enter_context(builder.finish()))
            yield _OneWorker(spec, shards)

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


class _OneWorker:
    tasks = 1

    def __init__(self, spec: WorkerSpec, shards: Sequence[Shard]) -> None:
        buffers = spec.buffers
        self.weights: Array = aligned_zeros(buffers.size, buffers.dtype)
        self.gradient: Array = aligned_zeros(buffers.changing, buffers.dtype)
        self.rows: dict[int, SparseRows] = {}
        self._worker = Worker(spec, 0, shards, self.weights, self.gradient, usable_cores())

    def launch(self) -> None:
        pass

    def round(self, request: Message, *, weights: bool, summing: bool) -> list[Message]:
        answer = self._worker.answer(request)
        self.rows = answer.rows or {}
        return [answer.message]
