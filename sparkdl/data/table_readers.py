"""The readers of a table model's input and one-hot labels. They work as `FieldReader` does."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sparkdl.data import blocks
from sparkdl.data.columns import FieldReader
from sparkdl.data.faults import Faults
from sparkdl.data.fields import Field

# Its multiples, less their whole parts, spread more evenly than any other number's.
_GOLDEN_RATIO = (5**0.5 - 1) / 2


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


def unseen_in(table: pa.Table, fields: Sequence[Field]) -> Counter[str]:
    """For each encoded column, the rows with a value that is unseen or unreadable."""
    encoders = [field.encoder for field in fields if field.encoder]
    found = (each.unseen(batch) for each in encoders for batch in table.to_batches())
    return sum(found, Counter())
