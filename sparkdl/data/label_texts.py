"""A table's labels of text, as the numbers or the exact words that the other readers take."""

import numpy as np
import pyarrow as pa

from sparkdl.data import kinds, parts
from sparkdl.data.fields import Field


def plain_labels(batch: pa.RecordBatch, field: Field) -> pa.RecordBatch:
    """The columns of a field that has a `target`."""
    columns = [_plain(kinds.plain(batch.column(x)), field, i) for i, x in enumerate(field.columns)]
    return pa.RecordBatch.from_arrays(columns, list(field.columns))


def plain_schema(schema: pa.Schema, field: Field) -> pa.Schema:
    empty = [pa.nulls(0, kinds.plain_type(schema.field(name).type)) for name in field.columns]
    return plain_labels(pa.RecordBatch.from_arrays(empty, list(field.columns)), field).schema


def _plain(values: pa.Array, field: Field, position: int) -> pa.Array:
    target = field.target
    assert target is not None
    axes, leaf = kinds.layout(values.type)
    if target.tags and len(axes) == 1 and (kinds.is_text(leaf) or pa.types.is_null(leaf)):
        marks = pa.array(parts.tagged(values, target.tags).T.astype(np.float32).ravel())
        return pa.FixedSizeListArray.from_arrays(marks, len(target.tags), mask=values.is_null())
    if not kinds.is_text(values.type):
        return values
    if target.decimal:
        return pa.array(parts.numbers(values, target.decimal), from_pandas=True)
    return parts.respelled(values, target.classes[position]) if target.classes else values
