"""Record batches to blocks, for all fields together, with invalid rows refused or left out."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sparkdl.data import blocks, kinds
from sparkdl.data.blocks import Block
from sparkdl.data.columns import FieldReader
from sparkdl.data.faults import DataError, Faults
from sparkdl.data.fields import Field
from sparkdl.data.schema import check_schema, column_type, reads_text
from sparkdl.data.table_readers import EncodedReader, LabelReader
from sparkdl.data.texts import TextReader

# A batch is read in slices of about this size, which bounds the temporary arrays.
# Each column has a fixed cost for each slice, so many columns get larger ones.
_SLICE_BYTES = 4 * 2**20
_SLICE_BYTES_A_COLUMN = 2**17
_LARGEST_SLICE_BYTES = 64 * 2**20
_BOOKKEEPING_BYTES = 24  # for each row of each column


class Reader:
    """Fields that would read the same values share a source: field i is source `source_of[i]`.

    Of the rows that it leaves out, `weightless` have a weight of 0 and `skipped` are invalid.
    `ranges` is of the fields whose numbers are `range_fields`, and grows as rows are read.
    """

    def __init__(
        self,
        schema: pa.Schema,
        fields: Sequence[Field],
        *,
        skip_invalid: bool,
        ordered: bool,
        range_fields: Sequence[int] = (),
    ) -> None:
        check_schema(schema, fields)
        self.skipped = self.weightless = 0
        self.first_skip: str | None = None
        self._skip_invalid = skip_invalid
        self._rows_read = 0 if ordered else None
        self._schema = schema
        self._types = {name: column_type(schema, name) for each in fields for name in each.columns}
        keys = [self._essence(field) for field in fields]
        firsts = [i for i, key in enumerate(keys) if keys.index(key) == i]
        self.source_of = [firsts.index(keys.index(key)) for key in keys]
        wanted = {keys.index(keys[i]) for i in range_fields}
        self._sources = [_reader_of(fields[i], schema, i in wanted) for i in firsts]
        found = {i: self._sources[self.source_of[i]].ranges for i in range_fields}
        self.ranges = {i: each for i, each in found.items() if each is not None}
        pairs = zip(fields, self.source_of, strict=True)
        self._weights = next((self._sources[i] for field, i in pairs if field.omits_zeros), None)
        self._slice_bytes = min(
            _SLICE_BYTES + _SLICE_BYTES_A_COLUMN * len(self._types), _LARGEST_SLICE_BYTES
        )
        self._growth = _BOOKKEEPING_BYTES * len(self._types) + sum(
            field.size * (8 if field.encoding else kinds.is_image(self._types[field.columns[0]]))
            for field in fields
        )

    @property
    def cut(self) -> int:
        """The rows whose text was longer than the model's input."""
        return sum(each.cut for each in self._sources if isinstance(each, TextReader))

    def read(
        self, data: pa.RecordBatch | pa.Table
    ) -> Iterator[tuple[NDArray[Any], list[list[Block]]]]:
        """For each slice: which rows are kept and, if any are, each source's blocks of them."""
        self._check_types(data.schema)
        for batch in data.to_batches() if isinstance(data, pa.Table) else [data]:
            if batch.num_rows:
                row_bytes = batch.nbytes // batch.num_rows + self._growth
                step = max(1, self._slice_bytes // row_bytes)
                for start in range(0, batch.num_rows, step):
                    yield self._read_slice(batch.slice(start, step))

    def _read_slice(self, batch: pa.RecordBatch) -> tuple[NDArray[Any], list[list[Block]]]:
        faults, checked = self._check(batch)
        weightless = self._weightless(batch)
        invalid = ~(faults.valid | weightless)
        if invalid.any() and self.first_skip is None:
            first, before = int(invalid.argmax()), self._rows_read
            if faults.valid[:first].all():
                message = faults.message(before)
            else:  # the fault that was noted is a weightless row's
                later = self._check(batch.slice(first))[0]
                message = later.message(None if before is None else before + first)
            if not self._skip_invalid:
                raise DataError(message)
            self.first_skip = message
        self.skipped += int(invalid.sum())
        self.weightless += int(weightless.sum())
        if self._rows_read is not None:
            self._rows_read += batch.num_rows
        kept = faults.valid & ~weightless
        if not kept.any():
            return kept, []
        pairs = zip(self._sources, checked, strict=True)
        return kept, [source.pack(columns, kept) for source, columns in pairs]

    def _check(self, batch: pa.RecordBatch) -> tuple[Faults, list[list[Any]]]:
        faults = Faults(batch)
        return faults, [source.check(batch, faults) for source in self._sources]

    def _weightless(self, batch: pa.RecordBatch) -> NDArray[Any]:
        if not isinstance(self._weights, FieldReader):
            return np.zeros(batch.num_rows, dtype=np.bool_)
        faults = Faults(batch)
        (weights,) = self._weights.check(batch, faults)
        weightless = faults.valid
        weightless[weights.cells.rows_of(np.flatnonzero(weights.values))] = False
        return weightless

    def _check_types(self, schema: pa.Schema) -> None:
        if schema.equals(self._schema):
            return
        for name, first in self._types.items():
            if kinds.layout(kind := column_type(schema, name)) != kinds.layout(first):
                raise DataError(f"column {name!r}: expected type {first} throughout, got {kind}")

    def _essence(self, field: Field) -> Field:
        """The field without whatever makes no difference to the values that are read."""
        types = [self._types[name] for name in field.columns]
        shaped = field.padded or any(
            kinds.is_image(kind) or len(kinds.layout(kind)[0]) > 1 for kind in types
        )
        plain_label = field.role == "label" and not field.vocabularies
        return dataclasses.replace(
            field,
            shape=field.shape if shaped else (field.size,),
            role="input" if plain_label else field.role,
            augment=None,
        )


def _reader_of(
    field: Field, schema: pa.Schema, surveyed: bool
) -> EncodedReader | LabelReader | TextReader | FieldReader:
    if field.encoding:
        return EncodedReader(field)
    if field.target:
        return LabelReader(field, schema)
    return TextReader(field) if reads_text(schema, field) else FieldReader(field, schema, surveyed)


def convert(
    batch: pa.RecordBatch | pa.Table,
    fields: Sequence[Field],
    *,
    skip_invalid: bool,
    on_cut: Callable[[int], object] = lambda count: None,
) -> tuple[list[NDArray[Any]], NDArray[np.bool_]]:
    """Each field's tensor of the rows that are kept, and a mask of which rows those are.

    The tensors are as `Model.predict` takes them: one with a centre has it again, in float64.
    `on_cut` is told how many rows had their text cut.
    """
    reader = Reader(batch.schema, fields, skip_invalid=skip_invalid, ordered=False)
    result = tensors_of(reader, batch, fields)
    on_cut(reader.cut)
    return result


def tensors_of(
    reader: Reader, batch: pa.RecordBatch | pa.Table, fields: Sequence[Field]
) -> tuple[list[NDArray[Any]], NDArray[np.bool_]]:
    """As `convert`, with a reader of `fields` that may have read other rows before."""
    tensors = [np.empty((batch.num_rows, *field.shape), dtype=field.dtype) for field in fields]
    masks, start = [np.empty(0, dtype=np.bool_)], 0
    for valid, sources in reader.read(batch):
        masks.append(valid)
        if sources:
            stop = start + int(valid.sum())
            for tensor, source in zip(tensors, reader.source_of, strict=True):
                blocks.write(sources[source], tensor[start:stop])
            start = stop
    return [
        tensor[:start] + field.centre_row().reshape(field.shape) if field.centre else tensor[:start]
        for tensor, field in zip(tensors, fields, strict=True)
    ], np.concatenate(masks)
