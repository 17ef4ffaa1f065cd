"""A column of strings, or two for pairs, as a text model's tokens."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sparkdl.data import blocks
from sparkdl.data.cells import flatten, ranges
from sparkdl.data.faults import Faults, Report
from sparkdl.data.fields import Field


class TextReader:
    """As `FieldReader`. `cut` counts the rows that were kept and lost tokens."""

    ranges = None

    def __init__(self, field: Field) -> None:
        assert field.tokenizer is not None
        self._field, self._tokenizer = field, field.tokenizer
        self.cut = 0

    def check(self, batch: pa.RecordBatch, faults: Faults) -> list[list[str]]:
        names = self._field.columns
        return [_strings(batch.column(name), faults.about(f"column {name!r}")) for name in names]

    def pack(self, columns: Sequence[list[str]], valid: NDArray[Any]) -> list[blocks.Block]:
        kept = np.flatnonzero(valid).tolist()
        values, counts, cut = self._tokenizer.encode(*([x[i] for i in kept] for x in columns))
        self.cut += int(cut.sum())
        return [blocks.entries(counts, ranges(0, counts), values, self._field.size, 0)]


def _strings(column: pa.Array, report: Report) -> list[str]:
    """Spark does not check that a string's bytes are UTF-8."""
    column = flatten(column, report).values
    strings = []
    for row, data in enumerate(column.cast(pa.large_binary()).to_pylist()):
        try:
            strings.append((data or b"").decode())
        except UnicodeError as error:
            report(np.array([row]), f"expected text in UTF-8: {error}")
            strings.append("")
    return strings
