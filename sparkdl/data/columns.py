"""One field's columns, from Arrow arrays to blocks."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sparkdl.data import blocks, images, kinds, ranges
from sparkdl.data.blocks import Block, Dense, Fill
from sparkdl.data.cells import Cells, flatten
from sparkdl.data.faults import DataError, Faults, Report
from sparkdl.data.fields import Field
from sparkdl.data.schema import column_type, fixed_width, shape_problem, width_problem
from sparkdl.data.values import Values, narrowest

# Up to this width a column is kept dense, in one block with its narrow neighbours, so that a batch
# of a hundred scalar columns is one gather and not a hundred.
_NARROW = 32


@dataclass(frozen=True)
class Checked:
    """One column of one batch, with its invalid rows still in it."""

    cells: Cells
    reader: Values
    values: NDArray[Any]
    start: int  # of its places in the field's row
    width: int
    has_gaps: bool  # whether its type lets a row leave values out
    fill: Fill


class FieldReader:
    """Reads in two steps, since a row is kept only if it is valid in every field.

    If it is `surveyed`, `ranges` covers the rows that were kept, as `ranges.unseen` describes.
    """

    def __init__(self, field: Field, schema: pa.Schema, surveyed: bool) -> None:
        self.ranges = ranges.unseen(field.size) if surveyed else None
        self._lookups = field.lookups
        self._centre = field.centre_row() if field.centre else np.zeros(0)
        self._types = [column_type(schema, name) for name in field.columns]
        # Only lists are padded: what a sparse vector leaves out is zero.
        if not (field.padded and kinds.is_list(self._types[0])):
            field = replace(field, pad=None)
        self._field = field
        self._widths = self._widths_from_types()

    def check(self, batch: pa.RecordBatch, faults: Faults) -> list[Checked]:
        field = self._field
        reports = [faults.about(f"column {name!r}") for name in field.columns]
        columns = [
            self._cells(batch.column(name), kind, report)
            for name, kind, report in zip(field.columns, self._types, reports, strict=True)
        ]
        if len(columns) == 1:
            _check_shapes(columns[0].shapes, field, reports[0])
        else:
            self._check_widths(columns, faults, reports)

        checked, start = [], 0
        for position, width in enumerate(self._widths or ()):
            limits = field.limits[start : start + width] if field.limits[1:] else field.limits
            reader = Values(columns[position], field, reports[position])
            centre = self._centre[start : start + width]
            fill: Fill = field.pad or 0
            if position in self._lookups and not field.lengths:
                values = reader.ids(self._lookups[position], limits)
            elif field.hashed.issuperset(range(start, start + width)) and field.hashed:
                values = reader.hashable()
            elif field.hashed and kinds.is_text(columns[position].values.type):
                name = field.columns[position]
                raise DataError(f"column {name!r}: expected numbers, as no hashed table reads it")
            elif centre.any():
                values, fill = reader.numbers(limits, centre), (fill - centre).astype(field.dtype)
            else:
                values = reader.numbers(limits, None)
            has_gaps = field.padded or kinds.is_vector(self._types[position])
            checked.append(Checked(columns[position], reader, values, start, width, has_gaps, fill))
            start += width
        return checked

    def pack(self, columns: Sequence[Checked], valid: NDArray[Any]) -> list[Block]:
        if self.ranges is not None:
            for each in columns:
                own = self.ranges[:, each.start : each.start + each.width]
                ranges.widen(own, each.cells, each.reader.doubles(), valid, self._field.pad or 0)
        packed: list[Block] = []
        for narrow, run in itertools.groupby(columns, lambda column: column.width <= _NARROW):
            group = [self._block(column, valid) for column in run]
            if narrow and len(group) > 1:
                matrices = [block.matrix for block in group]
                dtype = narrowest(np.result_type(*{each.dtype for each in matrices}), self._field)
                group = [Dense(np.concatenate(matrices, axis=1, dtype=dtype))]
            packed += group
        return [block for block in packed if block.width]

    def _cells(self, column: pa.Array, kind: pa.DataType, report: Report) -> Cells:
        if kinds.is_image(kind):
            return images.decode(column, self._field, report)
        cells = flatten(column, report)
        return flatten(pa.array(cells.shapes[:, 0]), report) if self._field.lengths else cells

    def _widths_from_types(self) -> list[int] | None:
        if len(self._types) == 1:
            return [self._field.size]
        widths = [fixed_width(kind) for kind in self._types]
        if widths.count(None) > 1:
            return None
        rest = self._field.size - sum(width or 0 for width in widths)
        return [rest if width is None else width for width in widths]

    def _check_widths(
        self, columns: Sequence[Cells], faults: Faults, reports: Sequence[Report]
    ) -> None:
        """Joined columns must add up to the field, and each must keep its own width."""
        sizes = np.array([cells.shapes.prod(axis=1) for cells in columns])
        fits = sizes.sum(axis=0) == self._field.size
        if (rows := np.flatnonzero(~fits)).size:
            parts = sizes[:, rows[0]]
            terms = f" ({' + '.join(map(str, parts))})" if len(parts) <= 8 else ""
            problem = width_problem(f"{parts.sum()}{terms}", self._field)
            faults.about(self._field.title)(rows, problem)
        if self._widths is None and fits.any():
            splits, counts = np.unique(sizes[:, fits], axis=1, return_counts=True)
            self._widths = splits[:, counts.argmax()].tolist()
        for width, size, report in zip(self._widths or (), sizes, reports, strict=False):
            if (rows := np.flatnonzero(size != width)).size:
                report(rows, f"expected {width} values as in the other rows, got {size[rows[0]]}")

    def _block(self, column: Checked, valid: NDArray[Any]) -> Block:
        cells, width, fill = column.cells, column.width, column.fill
        kept = slice(None) if valid.all() else np.repeat(valid, cells.counts)
        counts, values = cells.counts[valid], column.values[kept]
        sparse = column.has_gaps and width > _NARROW
        if len(values) == len(counts) * width:
            matrix = values.reshape(len(counts), width)
            return blocks.uncompressed(matrix, fill) if sparse else Dense(matrix)
        entries = counts, cells.places()[kept], values, width, fill
        return blocks.compress(*entries) if sparse else Dense(blocks.scatter(*entries))


def _check_shapes(shapes: NDArray[Any], field: Field, report: Report) -> None:
    """Judges each distinct shape once."""
    if (shapes == shapes[0]).all():
        distinct, which = shapes[:1], np.zeros(len(shapes), dtype=np.intp)
    elif shapes.shape[1] == 1:  # far quicker than along an axis
        lengths, which = np.unique(shapes, return_inverse=True)
        distinct = lengths[:, None]
    else:
        distinct, which = np.unique(shapes, axis=0, return_inverse=True)
    which = which.ravel()
    problems = [shape_problem(tuple(shape), field) for shape in distinct.tolist()]
    if any(problems):
        rows = np.flatnonzero(np.array([problem is not None for problem in problems])[which])
        report(rows, str(problems[which[rows[0]]]))
