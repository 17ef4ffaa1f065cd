"""The rows of data among a CSV file's cells.

Spark or this process splits the file into batches of text. Such a batch has a column for each cell
of the header, one more to notice a row that is too long, the file's URI, and last whether the
file goes on in another task.
"""

import reprlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkdl.files.columns import folded
from sparkdl.files.csv_layout import Layout

_JOINER = "\x1f"
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class TextRows:
    """Trimmed, and without blank rows, headers and titles. An empty cell is "", and never null."""

    cells: list[pa.Array]  # with the one too many
    files: pa.Array
    named: list[tuple[str, pa.Array]]  # as in `Layout.names`

    @classmethod
    def of(cls, layout: Layout, batch: pa.RecordBatch, keep_empty: bool = False) -> "TextRows":
        """With `keep_empty`, a row of empty cells stays, unless it stands above a heading."""
        cells, files = _trimmed(batch), batch.columns[-2].cast(pa.string())
        joined = pc.utf8_lower(pc.utf8_rtrim(pc.binary_join_element_wise(*cells, _JOINER), _JOINER))
        headings = [_JOINER.join(row[: len(cells)]).rstrip(_JOINER) for row in layout.headings]
        is_data = pc.invert(pc.is_in(joined, pc.utf8_lower(pa.array(["", *headings]))))
        if keep_empty and is_data.false_count:
            filled = np.flatnonzero(np.asarray(pc.not_equal(joined, "")))
            below = np.searchsorted(filled, np.arange(len(joined)))
            is_data = pa.array(np.append(np.asarray(is_data)[filled], True)[below])
        if is_data.false_count:
            *cells, files, joined = (each.filter(is_data) for each in (*cells, files, joined))
        _refuse_other_headers(layout, joined, files)
        _refuse_open_quotes(layout, joined, files)
        named = [(name, text) for name, text in zip(layout.header, cells, strict=False) if name]
        return cls(cells, files, named + [(x, _partition(files, x)) for x in layout.partitions])

    @property
    def fitting(self) -> pa.Array:
        """In a row that is too long, any cell may have shifted."""
        return pc.equal(self.cells[-1], "")


def text_batch(layout: Layout, rows: Sequence[list[str]], uri: str) -> pa.RecordBatch:
    """Without blank lines, as from Spark. In a lone column, "" is an empty cell."""
    width = len(layout.header) + 1
    rows = [row for row in rows if len(row) >= min(2, width - 1) or any(map(str.strip, row))]
    padded = ([*row, *[""] * (width - len(row))][:width] for row in rows)
    columns = [*zip(*padded, strict=True)] or [()] * width
    arrays = [pa.array(each, pa.string()) for each in (*columns, [uri] * len(rows))]
    arrays.append(pa.repeat(False, len(rows)))
    return pa.RecordBatch.from_arrays(arrays, [f"c{i}" for i in range(len(arrays))])


def without_last_empty_rows(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """A spreadsheet leaves them at the end of a file. Each batch that results is of one file."""
    waiting: list[pa.RecordBatch] = []
    file = None
    for batch in batches:
        runs = pc.run_end_encode(batch.columns[-2])
        ends = runs.run_ends.to_pylist()
        for uri, start, stop in zip(runs.values.to_pylist(), [0, *ends], ends, strict=False):
            rows, waiting, file = batch[start:stop], waiting if uri == file else [], uri
            if end := _end_of_filled(rows):
                yield from [*waiting, rows[:end]]
                waiting = []
            if end < len(rows):
                waiting.append(rows[end:])


def _end_of_filled(rows: pa.RecordBatch) -> int:
    *cells, _, goes_on = (column[-1].as_py() for column in rows.columns)
    if goes_on or any(cell and cell.strip() for cell in cells):
        return len(rows)
    filled = pc.not_equal(pc.binary_join_element_wise(*_trimmed(rows), ""), "")
    return int(np.flatnonzero(np.asarray(filled)).max(initial=-1)) + 1


def _trimmed(batch: pa.RecordBatch) -> list[pa.Array]:
    cells = [pc.fill_null(each.cast(pa.string()), "") for each in batch.columns[:-2]]
    cells[0] = pc.utf8_ltrim(cells[0], "\ufeff")
    return [pc.utf8_trim_whitespace(each) for each in cells]


def file_name(uri: pa.Scalar) -> str:
    return unquote(uri.as_py().rpartition("/")[2])


def partitions_of(uri: str) -> dict[str, str]:
    """The names and values in folders such as year=2024, which Hive escapes once more."""
    folders = (each.partition("=") for each in unquote(uri).split("/")[:-1])
    return {unquote(name): unquote(value) for name, equals, value in folders if equals}


def _partition(files: pa.Array, name: str) -> pa.Array:
    encoded = files.dictionary_encode()
    values = [partitions_of(uri).get(name, "") for uri in encoded.dictionary.to_pylist()]
    values = ["" if each == _NULL_PARTITION else each for each in values]
    return pa.array(values, pa.string()).take(encoded.indices)


def _refuse_other_headers(layout: Layout, rows: pa.Array, files: pa.Array) -> None:
    """To skip such a row as invalid would be to read the rest of its file into wrong columns."""
    wanted = {folded(name) for name in layout.wanted.names if name not in layout.partitions}
    if len(wanted) < 2:  # or a row of data could look the same
        wanted = {folded(name) for name in layout.header if name}
    words = [name for name in sorted(wanted) if any(map(str.isalpha, name))]
    if not words or len(wanted) < 2:
        return
    suspects = pc.match_substring(rows, max(words, key=len))
    for row, uri in zip(rows.filter(suspects), files.filter(suspects), strict=True):
        cells = [folded(cell) for cell in row.as_py().split(_JOINER)]
        if wanted <= set(cells):
            raise ValueError(
                f"{file_name(uri)}: expected the other files' header, "
                f"{reprlib.repr(layout.header)}, got {reprlib.repr(cells)}; "
                "give all files the same columns in the same order"
            )


def _refuse_open_quotes(layout: Layout, rows: pa.Array, files: pa.Array) -> None:
    """A quote that is never closed takes the rows below it into its cell."""
    marks = len(layout.header) - 1
    if marks < 2 or layout.delimiter == " ":  # or lines of prose could look like rows
        return
    suspects = pc.match_substring(rows, "\n")
    for row, uri in zip(rows.filter(suspects), files.filter(suspects), strict=True):
        first, *lines = row.as_py().rpartition(_JOINER)[2].split("\n")
        if len(lines) > 2 and all(line.count(layout.delimiter) == marks for line in lines[:-1]):
            raise ValueError(
                f"{file_name(uri)}: the quote before {reprlib.repr(first)} is not closed, so the "
                "rows below it would be lost; close it, or remove it"
            )
