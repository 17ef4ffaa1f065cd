"""Small files on this machine as Arrow tables, for which a JVM is not worth its start."""

import csv
import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet

from sparkdl.files import stored
from sparkdl.files.columns import ColumnSpec, require_distinct
from sparkdl.files.csv_layout import Layout, find_layout, split_rows
from sparkdl.files.csv_reading import CELLS, CsvReading, located
from sparkdl.files.csv_rows import partitions_of, text_batch
from sparkdl.files.formats import format_of_name, format_of_source
from sparkdl.files.spec import SourceSpec
from sparkdl.files.text import decode

MOST_BYTES = 2**24
_ROWS_A_BATCH = 2**16


def is_small(source: SourceSpec) -> bool:
    """Whether `read` takes it: a file, or a plain folder of files, that Spark would read alike."""
    paths, format = _files(source)
    if format not in ("csv", "json", "parquet", "arrow"):
        return False
    size = 0
    for path in paths:
        folders = path.relative_to(source.location).parts[:-1]
        if folders and not (format == "csv" and all("=" in each for each in folders)):
            return False
        if (
            path.suffix.lower() in (".gz", ".bz2")
            or (size := size + _size(path, format)) > MOST_BYTES
        ):
            return False
    return True


def read(source: SourceSpec) -> tuple[pa.Table, ColumnSpec]:
    """All of the source's columns, and the wanted ones as it spells them."""
    paths, format = _files(source)
    if format == "csv":
        table = _read_csv(paths, source)
    else:
        tables = {str(path): _read_file(path, str(format)) for path in paths}
        schema = stored.common_schema((path, each.schema) for path, each in tables.items())
        batches = (batch for each in tables.values() for batch in each.to_batches())
        table = pa.Table.from_batches([stored.conformed(each, schema) for each in batches], schema)
    if not table.column_names:
        raise ValueError(f"{source.location}: expected rows, got an empty file")
    columns = source.columns.among(table.column_names, (*source.unused, CELLS))
    for label in columns.labels if source.label_as_text else ():
        table = table.set_column(table.column_names.index(label), label, _as_text(table[label]))
    return table, columns


def as_written(table: pa.Table) -> pa.Table:
    """Puts back the cells that `keep_cells` kept, so that 00123 does not come out as 123.0."""
    if CELLS not in (names := table.column_names):
        return table
    count = names.index(CELLS)
    columns = [*table[CELLS].flatten(), *table.columns[count + 1 :]]
    return pa.table(columns, [*names[:count], *names[count + 1 :]])


def without_gaps(table: pa.Table, names: Sequence[str]) -> pa.Table:
    for name in names:
        table = table.filter(table[name].is_valid())
    return table


def _files(source: SourceSpec) -> tuple[list[Path], str | None]:
    """Those that Spark would not pass over, and their format if they have one."""
    root, format = Path(source.location), source.format or format_of_source(source.location)
    if not root.is_absolute() or not root.exists() or any(root.rglob("_delta_log")):
        return [], None
    if any((each / "_delta_log").exists() for each in root.parents):
        return [], None
    paths = [root] if root.is_file() else sorted(_visible(root))
    formats = {format or format_of_name(path.name) for path in paths}
    return paths, formats.pop() if len(formats) == 1 else None


def _visible(folder: Path) -> Iterator[Path]:
    for path in folder.iterdir():
        if not path.name.startswith(("_", ".")):
            yield from _visible(path) if path.is_dir() else [path]


def _size(path: Path, format: str) -> int:
    """About what the file would take as CSV. Parquet can hold a million values in a few bytes."""
    values = 0
    if format == "parquet":
        with suppress(pa.ArrowException, OSError):  # Reading it will say what is wrong.
            about = parquet.read_metadata(path)
            groups = map(about.row_group, range(about.num_row_groups))
            values = sum(x.column(i).num_values for x in groups for i in range(x.num_columns))
    return max(path.stat().st_size, 4 * values)


def _read_file(path: Path, format: str) -> pa.Table:
    if format != "json":
        return stored.table_in(str(path), pa.py_buffer(path.read_bytes()), format)
    with located(f"{path}: expected an object on each line, or one array of objects"):
        text = decode(path.read_bytes())[0]
        lines = [text] if text.lstrip().startswith("[") else filter(str.strip, text.split("\n"))
        rows = [row for each in map(json.loads, lines) for row in _listed(each)]
        if not all(isinstance(row, dict) for row in rows):
            raise ValueError("got other values")
    names = sorted({name for row in rows for name in row})  # as Spark orders them
    with located(str(path)):
        require_distinct(names)
    return pa.table({name: _json_column([row.get(name) for row in rows]) for name in names})


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _json_column(values: list[Any]) -> pa.Array:
    """Values of several types are text, as in Spark."""
    with suppress(pa.ArrowException, OverflowError):
        return pa.array(values)
    texts = [x if x is None or isinstance(x, str) else json.dumps(x) for x in values]
    return pa.array(texts, pa.string())


def _read_csv(paths: list[Path], source: SourceSpec) -> pa.Table:
    first = max(paths, key=lambda path: path.stat().st_size)
    partitions = partitions_of(first.relative_to(source.location).as_posix())
    with located(source.location):
        layout, first_rows = find_layout(first.read_bytes(), source, list(partitions))
    batches = [batch for path in paths for batch in _text_batches(path, layout)]
    reading = CsvReading.of(source, layout, first_rows, lambda function: [function(batches)])
    return pa.Table.from_batches(list(reading.typed(batches)), reading.schema)


def _text_batches(path: Path, layout: Layout) -> Iterator[pa.RecordBatch]:
    text = path.read_bytes().decode(layout.encoding, "replace").removeprefix("\ufeff")
    rows = split_rows(text, layout.delimiter, layout.escape)
    try:
        while some := list(islice(rows, _ROWS_A_BATCH)):
            yield text_batch(layout, some, path.as_uri())
    except csv.Error as error:
        raise ValueError(f"{path}: {error}; a quote may not be closed") from None


def _as_text(values: pa.ChunkedArray) -> pa.ChunkedArray:
    """Whole numbers have no point."""
    text = values.cast(pa.string())
    if not (pa.types.is_floating(values.type) or pa.types.is_decimal(values.type)):
        return text
    doubles = values.cast(pa.float64())
    whole = pc.and_(pc.equal(pc.floor(doubles), doubles), pc.less(pc.abs(doubles), 2.0**62))
    digits = pc.if_else(whole, values, None).cast(pa.int64()).cast(pa.string())
    return pc.if_else(pc.is_nan(doubles), None, pc.coalesce(digits, text))
