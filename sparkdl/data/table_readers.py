"""The readers of a table model's input and labels. They work as `FieldReader` does."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sparkdl.data import blocks, kinds
from sparkdl.data.columns import FieldReader
from sparkdl.data.faults import Faults, show
from sparkdl.data.fields import Field
from sparkdl.data.label_texts import plain_labels, plain_schema

# Its multiples, less their whole parts, spread more evenly than any other number's.
_GOLDEN_RATIO = (5**0.5 - 1) / 2
_ROWS_AT_ONCE = 2**16


class EncodedReader:
    ranges = None

    def __init__(self, field: Field) -> None:
        assert field.encoder is not None
        self._encoder, self._kept = field.encoder, 0

    def check(self, batch: pa.RecordBatch, faults: Faults) -> list[NDArray[Any]]:
        return [self._encoder.encode(batch, faults)]

    def pack(self, columns: Sequence[NDArray[Any]], valid: NDArray[Any]) -> list[blocks.Block]:
        rows = np.ascontiguousarray(columns[0].T[slice(None) if valid.all() else valid])
        if self._encoder.encoding.draws:
            rows[:, -1] = np.arange(self._kept, self._kept + len(rows)) * _GOLDEN_RATIO % 1
        self._kept += len(rows)
        return [blocks.Dense(rows)]


class OneHotReader:
    """Reads the class of a row that marks it with a 1 among zeros."""

    ranges = None

    def __init__(self, field: Field, schema: pa.Schema) -> None:
        self._field = field.marks
        self._marks = FieldReader(self._field, schema, surveyed=False)

    def check(self, batch: pa.RecordBatch, faults: Faults) -> list[NDArray[Any]]:
        columns, marks = self._marks.check(batch, faults), np.zeros((len(batch), self._field.size))
        if (valid := faults.valid.copy()).any():
            blocks.write(self._marks.pack(columns, valid), found := marks[valid])
            marks[valid] = found
        one_hot = ((marks == 1).sum(axis=1) == 1) & ((marks != 0).sum(axis=1) == 1)
        if (rows := np.flatnonzero(valid & ~one_hot)).size:
            faults.about(self._field.title)(rows, "expected a single 1 among zeros")
        return [marks.argmax(axis=1).astype(np.int32)]

    def pack(self, columns: Sequence[NDArray[Any]], valid: NDArray[Any]) -> list[blocks.Block]:
        return [blocks.Dense(columns[0][valid, None])]


class LabelReader:
    """Reads the labels of a field that has a `target`."""

    ranges = None

    def __init__(self, field: Field, schema: pa.Schema) -> None:
        self._field, plain, schema = field, replace(field, target=None), plain_schema(schema, field)
        self._plain: OneHotReader | FieldReader = (
            OneHotReader(plain, schema) if field.one_hot else FieldReader(plain, schema, False)
        )

    def check(self, batch: pa.RecordBatch, faults: Faults) -> list[Any]:
        plain = plain_labels(batch, self._field)
        for name, values in zip(self._field.columns, plain.columns, strict=True):
            given = kinds.plain(batch.column(name))
            if values.null_count > given.null_count:
                rows = np.flatnonzero(np.asarray(values.is_null()) & np.asarray(given.is_valid()))
                problem = f"expected a number, got {show(given[int(rows[0])])}"
                faults.about(f"column {name!r}")(rows, problem)
        return self._plain.check(plain, faults)

    def pack(self, columns: Sequence[Any], valid: NDArray[Any]) -> list[blocks.Block]:
        return self._plain.pack(columns, valid)


def unseen_in(table: pa.Table, fields: Sequence[Field]) -> Counter[str]:
    """For each encoded column, the rows with a value that is unseen or unreadable."""
    encoders = [field.encoder for field in fields if field.encoder]
    found = (each.unseen(batch) for each in encoders for batch in table.to_batches(_ROWS_AT_ONCE))
    return sum(found, Counter())
