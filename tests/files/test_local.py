"""What this process does with a small file is what Spark would do with it."""

import datetime
import json
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import orc, parquet

from sparkdl.files import local, output
from sparkdl.files.columns import ColumnSpec
from sparkdl.files.spec import SourceSpec
from sparkdl.job import rows
from sparkdl.spark import sources
from tests.files.test_kinds import written_rows
from tests.sources.test_formats import FORMULAS, HARMLESS


def test_the_same_rows_are_held_out(spark, tmp_path):
    numbers = np.random.default_rng(0).integers(-200, 200, 300).tolist()
    columns = {
        "double": [[-0.0, float("nan"), None, x / 7][i % 4] for i, x in enumerate(numbers)],
        "float": pa.array(numbers, pa.float32()),
        "short": pa.array(numbers, pa.int16()),
        "long": numbers,
        "truth": [x > 0 for x in numbers],
        "text": ["é" * abs(x) for x in numbers],
        "price": pa.array([Decimal(x) / 100 for x in numbers], pa.decimal128(9, 2)),
        "id": pa.array([Decimal(x * 2**64) for x in numbers], pa.decimal128(38)),
        "day": [datetime.date(1970, 1, 1) + datetime.timedelta(x) for x in numbers],
        "time": pa.array(numbers, pa.timestamp("ms", "Europe/Paris")),
        "list": [[x, None, 1][: x % 4] for x in numbers],
        "struct": [{"b": x, "a": str(x)} if x % 5 else None for x in numbers],
    }
    parquet.write_table(pa.table({**columns, "row": range(300)}), path := tmp_path / "a.parquet")
    source = SourceSpec(str(path), ColumnSpec((tuple(columns),)), all_rows=True)
    here, there = (rows.hold_out(rows.read(x, source), 0.3, 5)[1].frame for x in (None, spark))
    assert 60 < len(here) < 120
    assert here["row"].to_pylist() == sorted(each.row for each in there.select("row").collect())


def test_a_csv_file_gets_the_same_cells(spark, tmp_path):
    texts = [text for text in FORMULAS + HARMLESS if "\r" not in text]
    listed = [{"=a": x, "b": [1.5], "c": True, "d": -2.5, "e": b"\n", "f": None} for x in texts]
    output.write(pa.Table.from_pylist(listed), str(tmp_path / "here.csv"), False)
    schema = "`=a` string, b array<double>, c boolean, d double, e binary, f string"
    frame = spark.createDataFrame(listed, schema).coalesce(1)
    sources.write(frame, str(tmp_path / "there.csv"), False)
    assert written_rows(tmp_path / "here.csv") == written_rows(tmp_path / "there.csv")


def test_each_format_is_written_and_replaced(tmp_path):
    readers = {
        "out": lambda part: parquet.read_table(part).to_pylist(),
        "out.orc": lambda part: orc.read_table(part).to_pylist(),
        "out.jsonl": lambda part: [json.loads(part.read_text("utf-8"))],
    }
    for name, read in readers.items():
        for replacing in False, True:
            listed = [{"a": "é", "b": [0.5], "c": replacing}]
            output.write(pa.Table.from_pylist(listed), str(tmp_path / name), replacing)
            assert [*map(read, (tmp_path / name).glob("part-*"))] == [listed]
    assert {path.name for path in tmp_path.iterdir()} == readers.keys()


@pytest.mark.parametrize(
    ("names", "small"),
    [
        (["a.csv", "_SUCCESS", ".a.crc"], True),
        (["year=1/a.csv"], True),
        (["deeper/a.csv"], False),
        (["a.csv.gz"], False),
        (["a.csv", "b.json"], False),
        (["cat/a.png"], False),
        (["a.parquet", "_delta_log/0.json"], False),
        (["a.csv", "b.csv", "c.csv"], False),
        ([], False),
    ],
)
def test_spark_reads_whatever_is_large_or_not_plain(tmp_path, monkeypatch, names, small):
    monkeypatch.setattr(local, "MOST_BYTES", 10)
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("x\n1\n")
    assert local.is_small(SourceSpec(str(tmp_path))) == small


def test_a_parquet_file_is_as_large_as_its_values(tmp_path):
    parquet.write_table(pa.table({"x": np.zeros(5_000_000, np.int8)}), tmp_path / "a.parquet")
    assert (tmp_path / "a.parquet").stat().st_size < 2**20
    assert not local.is_small(SourceSpec(str(tmp_path / "a.parquet")))
