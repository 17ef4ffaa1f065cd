"""Which rows of a batch are invalid, and a message that leads to the first of them."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sparkdl.data import kinds

# Takes the numbers of some invalid rows, ascending, and what is wrong with the first.
Report = Callable[[NDArray[Any], str], None]

_COLUMNS_SHOWN = 8
_ELEMENTS_SHOWN = 4
_CHARACTERS_SHOWN = 160


class DataError(ValueError):
    """A fault in the user's data."""


class Faults:
    """Collects the faults of one batch. Of several, the earliest row's first is the one told."""

    def __init__(self, batch: pa.RecordBatch) -> None:
        self.valid = np.ones(batch.num_rows, dtype=np.bool_)
        self._batch = batch
        self._row = batch.num_rows
        self._problem = ""

    def about(self, title: str) -> Report:
        return partial(self._add, title)

    def _add(self, title: str, rows: NDArray[Any], problem: str) -> None:
        self.valid[rows] = False
        if rows[0] < self._row:
            self._row, self._problem = int(rows[0]), f"{title}: {problem}"

    def message(self, rows_before: int | None) -> str:
        """The first fault, with its row's number if the rows come in the user's order."""
        columns = zip(self._batch.schema.names, self._batch.columns, strict=True)
        # Text is the likeliest to name a row, and plain values are likelier than lists.
        ranked = sorted(
            columns, key=lambda each: (not kinds.is_text(each[1].type), each[1].type.num_fields > 0)
        )
        values = ", ".join(
            f"{name}={show(array[self._row])}" for name, array in ranked[:_COLUMNS_SHOWN]
        )
        if rows_before is None:
            return f"{self._problem}\n  in the row with {values}"
        return f"{self._problem}\n  in row {rows_before + self._row} (counted from 0): {values}"


def show(value: pa.Scalar) -> str:
    """A value in a few words, however large it is."""
    if not value.is_valid:
        return "null"
    kind = value.type
    if kinds.is_tensor(kind) or kinds.plain_type(kind) != kind:
        return show(value.value)
    if kinds.is_list(kind):
        more = [f"... {len(value)} in all"] if len(value) > _ELEMENTS_SHOWN else []
        elements = value.values[: 1 if kind.value_type.num_fields else _ELEMENTS_SHOWN]
        more = more or (["..."] if len(elements) < len(value) else [])
        return f"[{', '.join([*map(show, elements), *more])}]"
    if pa.types.is_struct(kind):
        members = list(enumerate(kind))[:_COLUMNS_SHOWN]
        return "{" + ", ".join(f"{member.name}: {show(value[i])}" for i, member in members) + "}"
    if kinds.is_image(kind):
        return f"<{value.as_buffer().size:,} bytes>"
    if kinds.is_text(kind):
        text = repr(value.as_buffer().to_pybytes().decode(errors="replace"))
    elif pa.types.is_float32(kind):
        text = str(np.float32(value.as_py()))
    elif pa.types.is_temporal(kind):
        text = pa.array([value]).to_string(skip_new_lines=True).strip("[] ")  # any year
    else:
        text = str(value)
    half = _CHARACTERS_SHOWN // 2
    return text if len(text) <= _CHARACTERS_SHOWN else f"{text[:half]}...{text[-half:]}"
