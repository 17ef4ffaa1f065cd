"""Writing an Arrow table as Spark writes a DataFrame: a folder of files."""

import csv
import json
import re
import shutil
import tempfile
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import orc, parquet

from sparkdl.data.notation import number_pattern
from sparkdl.files.formats import check_destination, delimiter_of

_NUMBER = "|".join(number_pattern(mark).strip("^$") for mark in ".,")
# The start of text that a spreadsheet would run. Some take the full-width signs too.
FORMULA = f"^(?=\\s*[-+=@\uff0d\uff0b\uff1d\uff20])(?!\\s*(?:{_NUMBER})%?\\s*$)"


def write(table: pa.Table, location: str, overwrite: bool, escape_formulas: bool = True) -> None:
    """The folder appears whole, and an earlier one goes only then."""
    format, folder = check_destination(location), Path(location)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".sparkdl-", dir=folder.parent) as beside:
        (draft := Path(beside, "draft")).mkdir()
        part = draft / f"part-00000.{format}"
        if format == "csv":
            _write_csv(table, part, delimiter_of(location), escape_formulas)
        elif format == "json":
            part.write_text("".join(f"{_json(row)}\n" for row in table.to_pylist()), "utf-8")
        else:
            (orc if format == "orc" else parquet).write_table(table, part)
        (draft / "_SUCCESS").touch()
        if overwrite:
            shutil.move(folder, Path(beside, "earlier"))
        draft.rename(folder)


def _write_csv(table: pa.Table, path: Path, delimiter: str, escape_formulas: bool) -> None:
    def cell(value: Any) -> Any:
        if isinstance(value, str):
            return re.sub(FORMULA, "'", value) if escape_formulas else value
        if isinstance(value, bytes):
            return value.hex().upper()
        return _json(value) if isinstance(value, bool | list | dict) else value

    # By way of text, a float32 keeps its few digits.
    columns = [
        (each.cast(pa.string()) if pa.types.is_float32(each.type) else each).to_pylist()
        for each in table.columns
    ]
    with path.open("w", encoding="utf-8", newline="") as file:
        rows = [table.column_names, *zip(*columns, strict=True)]
        # With CR LF the writer quotes a cell that has either.
        csv.writer(file, delimiter=delimiter).writerows(map(cell, row) for row in rows)


def _json(value: Any) -> str:
    """JSON has no NaN or infinity, so they are text, as Spark writes them."""
    finite = json.loads(json.dumps(value, default=str), parse_constant=str)
    return json.dumps(finite, ensure_ascii=False, separators=(",", ":"))
