"""Each kind of file is read right, and goes through `init`, `train` and `predict`."""

import csv
import io

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image
from pyarrow import parquet

import sparkdl
from sparkdl.job import command
from sparkdl.job.cli import main as cli
from sparkdl.job.config import load_config
from sparkdl.job.run_directory import RunDirectory
from tests.files.conftest import read_rows
from tests.files.kinds import KINDS, ROWS
from tests.tables.rows import measured


@pytest.mark.parametrize("name", KINDS)
def test_every_value_is_read_as_it_was_meant(session, tmp_path, name):
    kind = KINDS[name]
    kind.write(path := tmp_path / kind.name)
    expected = zip(kind.x, kind.labels, strict=True)
    assert sorted(map(repr, read_rows(session, path))) == sorted(map(repr, expected))


def written_rows(folder):
    texts = [part.read_text("utf-8") for part in sorted(folder.glob("part-*"))]
    return [row for text in texts for row in csv.DictReader(io.StringIO(text))]


@pytest.fixture(params=["in process", pytest.param("on Spark", marks=pytest.mark.full)])
def run(request, tmp_path, monkeypatch):
    """Without Java, a command that started Spark would fail."""
    monkeypatch.chdir(tmp_path)
    if request.param == "on Spark":
        request.getfixturevalue("spark")
        return lambda line: command.main(line.split())
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    return lambda line: cli.main(line.split())


@pytest.mark.parametrize("name", KINDS)
def test_from_init_to_predictions(run, tmp_path, name):
    kind = KINDS[name]
    kind.write(tmp_path / kind.name)
    for line in f"init {kind.name}", "train train.toml", f"predict train.toml {kind.name} out.csv":
        assert run(line) == 0
    classes = sorted(set(kind.labels) - {None})
    assert list(sparkdl.load("run/model").class_names) == classes
    scored = written_rows(tmp_path / "out.csv")
    assert len(scored) == ROWS
    assert {row["prediction"] for row in scored} == set(classes)
    told = [row for row in scored if row["x"] not in ("", "NA") and row["label"] != "NA"]
    assert np.mean([row["prediction"] == row["label"] for row in told]) > 0.97
    for row in scored:
        chances = {each: float(row[f"probability_{each}"]) for each in classes}
        assert max(chances, key=chances.get) == row["prediction"]
        assert sum(chances.values()) == pytest.approx(1)


def test_a_row_of_empty_cells_is_scored_if_a_row_of_data_follows_it(session, tmp_path):
    text = ",\nTitle,\n,\nx,label\n,\n1,a\n\n  \n,\n2,b\n,\n\n,\n"
    for name in "ab":
        (tmp_path / f"{name}.csv").write_text(text)
    expected = [(None, None), (1, "a"), (None, None), (2, "b")] * 2
    assert read_rows(session, tmp_path, keep_cells=True) == expected
    assert read_rows(session, tmp_path) == expected[1::2]


def test_empty_rows_wait_for_the_next_batch(tmp_path, monkeypatch):
    monkeypatch.setattr("sparkdl.files.local._ROWS_A_BATCH", 2)
    (tmp_path / "rows.csv").write_text("x,label\n" + ",\n" * 5 + "1,a\n" + ",\n" * 5)
    assert read_rows(None, tmp_path, keep_cells=True) == [(None, None)] * 5 + [(1, "a")]


def test_an_empty_row_at_the_end_of_a_tasks_share_is_scored(spark, tmp_path):
    (tmp_path / "rows.csv").write_text("x,label\n" + (",\n" * 30 + "1,a\n") * 2)
    spark.conf.set(setting := "spark.sql.files.maxPartitionBytes", 100)
    try:
        assert len(read_rows(spark, tmp_path, keep_cells=True)) == 62
    finally:
        spark.conf.unset(setting)


def test_labels_that_look_alike_are_one_class_or_get_a_warning(tmp_path):
    labels = ["café", "cafe\u0301", "tea", "Tea."] * 5
    rows = "".join(f"{i % 3},{label}\n" for i, label in enumerate(labels))
    (tmp_path / "rows.csv").write_text(f"x,label\n{rows}", "utf-8")
    x, labels = zip(*read_rows(None, tmp_path), strict=True)
    with pytest.warns(UserWarning, match=r"'Tea\.' and 'tea' are learnt as two classes"):
        found = measured(pa.table({"x": x, "label": labels}), ["label"])
    assert found.target.classes == (("Tea.", "café", "tea"),)


def test_a_nul_byte_is_named_with_its_line(tmp_path):
    (tmp_path / "rows.csv").write_text("x,label\n1,a\n2,b\0\n")
    with pytest.raises(ValueError, match="got a NUL byte in line 3; remove it"):
        read_rows(None, tmp_path)


@pytest.mark.parametrize("first", ["Age", "age"])
def test_two_columns_of_one_name_are_named(session, tmp_path, first):
    (tmp_path / "rows.csv").write_text(f"{first},label,age\n1,a,2\n")
    table = pa.table([[1], ["a"], [2]], [first, "label", "age"])
    parquet.write_table(table, tmp_path / "rows.parquet")
    for name in "rows.csv", "rows.parquet":
        with pytest.raises(ValueError, match=f"columns 1 and 3 are called '{first}' and 'age'"):
            read_rows(session, tmp_path / name, ("*",))


def test_files_whose_types_cannot_be_joined_are_named(session, tmp_path):
    for name, x in ("a", 1), ("b", "one"):
        parquet.write_table(pa.table({"x": [x], "label": [0]}), tmp_path / f"{name}.parquet")
    with pytest.raises(ValueError, match=r"b\.parquet: .*x has incompatible types"):
        read_rows(session, tmp_path)


def test_a_partition_is_a_column_of_files_that_only_arrow_reads(spark, tmp_path):
    (tmp_path / "year=2024").mkdir()
    table = pa.table({"x": np.ones(1, np.float16), "label": [0]})
    parquet.write_table(table, tmp_path / "year=2024/part.parquet")
    assert read_rows(spark, tmp_path, ("x", "year")) == [(1.0, 2024, 0)]


@pytest.mark.usefixtures("spark")
def test_pictures_of_every_format_in_folders_for_training_and_testing(tmp_path, monkeypatch):
    """The classes differ only in the low bytes of their 16-bit pictures, or by little else."""
    monkeypatch.chdir(tmp_path)
    suffixes = ["png", "bmp", "webp", "tif", "TIFF", "gif"]
    for part in "train", "Test":
        for name, level in ("cat", 0), ("dog", 1):
            (folder := tmp_path / "pets" / part / name).mkdir(parents=True)
            for suffix in suffixes:
                Image.new("L", (4, 4), level).save(folder / f"a.{suffix}", lossless=True)
            Image.fromarray(np.full((4, 4), 250 * level, np.uint16)).save(folder / "fine.png")
    assert command.main(["init", "pets"]) == 0
    data = load_config(tmp_path / "train.toml").data
    assert (data.train, data.validation) == (f"{tmp_path}/pets/train", f"{tmp_path}/pets/Test")
    assert command.main(["train", "train.toml", "--set", "data.train=pets"]) == 0
    assert RunDirectory("run").records()[-1]["rows"] == 14
    assert command.main(["predict", "train.toml", "pets", "out"]) == 0
    scored = parquet.read_table("out").to_pydict()
    assert sorted(scored["label"]) == ["cat"] * 14 + ["dog"] * 14
    assert scored["prediction"] == scored["label"]
