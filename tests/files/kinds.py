"""Kinds of file that people bring. In each, the column `x` alone tells the label."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime, timedelta

import numpy as np
import pyarrow as pa
from pyarrow import parquet

ROWS = 400
HIGH = (np.random.default_rng(0).random(ROWS) < 0.5).tolist()
LABELS = ["high" if each else "low" for each in HIGH]
X = [1500.0 * high + i % 37 + 0.5 for i, high in enumerate(HIGH)]


@dataclass(frozen=True)
class Kind:
    name: str  # of the file or the folder
    write: Callable
    x: list = field(default_factory=lambda: X)  # as it should be read
    labels: list = field(default_factory=lambda: LABELS)


def lines(*rows):
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


def csv(cells, x=X, written=LABELS, labels=None, notes=("",) * ROWS):
    text = lines(("x", "note", "label"), *zip(cells, notes, written, strict=True))
    return Kind("rows.csv", lambda path: path.write_text(text, "utf-8"), x, labels or written)


def write_table(path, delimiter=" "):
    rows = [('"x"', '"note"', '"label"')]
    for i, (x, label) in enumerate(zip(X, LABELS, strict=True)):
        rows.append((f'"{i + 1}"', str(x), r'"say \"a b\" twice"', f'"{label}"'))
    path.write_text("".join(delimiter.join(row) + "\n" for row in rows))


def partitions(path):
    for year, label in (2023, "low"), (2024, "high"):
        (path / f"x={year}").mkdir(parents=True)
        rows = [(i % 7, label) for i in range(ROWS // 2)]
        (path / f"x={year}/part.csv").write_text(lines(("other", "label"), *rows))


def json_array(path):
    rows = [{"x": x, "label": label} for x, label in zip(X, LABELS, strict=True)]
    path.write_text(json.dumps(rows, indent=2), "utf-8-sig")


def parquet_of(x, expected):
    table = pa.table({"x": x, "label": LABELS})
    return Kind("rows.parquet", lambda path: parquet.write_table(table, path), expected)


def parts_of(first, later, expected):
    def write(path):
        path.mkdir()
        for name, columns, rows in ("a", first, slice(40)), ("b", later, slice(40, None)):
            table = pa.table({"label": LABELS, **columns})[rows]
            parquet.write_table(table, path / f"{name}.parquet")

    return Kind("rows", write, expected)


TRUTHS = [(str, str.upper, str.lower)[i % 3](str(high)) for i, high in enumerate(HIGH)]
CODES = [("12A" if i > 150 and i % 2 else "12") if high else "34" for i, high in enumerate(HIGH)]
SECTIONS = [("01", "02", "2.1", "2.10")[i % 4] for i in range(ROWS)]
UNLABELLED = [None if i % 10 == 0 else label for i, label in enumerate(LABELS)]
TIMES = [datetime(2020 + 4 * high, 1, 1) + timedelta(hours=i) for i, high in enumerate(HIGH)]
WHOLE = [int(x) for x in X]
SWAPPED = str.maketrans(",.", ".,")

KINDS = {
    "three spellings of true": csv(TRUTHS, HIGH),
    "labels that look like numbers": csv(
        quarters := [i % 4 + 0.5 for i in range(ROWS)], quarters, SECTIONS
    ),
    "a code that begins as digits": csv(CODES, CODES),
    "numbers that begin with NA": csv(["NA"] * 120 + X[120:], [None] * 120 + X[120:]),
    "NA in the label": csv(X, X, [each or "NA" for each in UNLABELLED], UNLABELLED),
    "a late line end in quotes": csv(X, notes=[""] * 300 + ['"one\ntwo"'] + [""] * 99),
    "dollars": csv([f'"${x:,.2f}"' for x in X]),
    "euros": csv([f'"{f"{x:,.2f}".translate(SWAPPED)} €"' for x in X]),
    "per cent": csv([f"{x}%" for x in WHOLE], [x / 100 for x in WHOLE]),
    "write.table": Kind("rows.txt", write_table),
    "write.table with tabs": Kind("rows.tsv", lambda path: write_table(path, "\t")),
    "partition folders": Kind(
        "rows", partitions, [2023.0] * 200 + [2024.0] * 200, ["low"] * 200 + ["high"] * 200
    ),
    "one JSON array": Kind("rows.json", json_array),
    "nanoseconds": parquet_of(
        pa.array(np.array(TIMES, "datetime64[ns]") + np.timedelta64(7, "ns")), TIMES
    ),
    "half floats": parquet_of(np.array(WHOLE, np.float16), [float(x) for x in WHOLE]),
    "an added column": parts_of({}, {"x": X}, [None] * 40 + X[40:]),
    "a widened type": parts_of(
        {"x": pa.array(WHOLE, pa.int32())}, {"x": X}, [*map(float, WHOLE[:40]), *X[40:]]
    ),
}
