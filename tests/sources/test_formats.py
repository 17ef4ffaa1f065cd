import csv
import json
import os

import numpy as np
import pyarrow as pa
import pyspark
import pytest
from pyarrow import feather, orc, parquet
from pyspark.ml.linalg import Vectors

from sparkdl.job.failures import FAILURE, cause_of
from sparkdl.spark import sources
from sparkdl.spark.sources import ColumnSpec
from tests.ml.connect import classic_only

TABLE = pa.table({"x": [[1.0, 2.0], [3.0, 4.0]], "label": [0, 1]})
ROWS = [([1.0, 2.0], 0), ([3.0, 4.0], 1)]


def write_stream(table, path):
    with pa.ipc.new_stream(path, table.schema) as writer:
        writer.write(table)


def write_json(table, path):
    path.write_text("".join(json.dumps(row) + "\r\n" for row in table.to_pylist()), "utf-8-sig")


WRITERS = {
    "parquet": parquet.write_table,
    "orc": orc.write_table,
    "arrows": write_stream,
    "jsonl": write_json,
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_folder_is_read_by_the_names_of_its_files(read, tmp_path, suffix):
    for row in range(2):
        WRITERS[suffix](TABLE.slice(row, 1), tmp_path / f"{row}.{suffix}")
    assert read(tmp_path) == ROWS


def test_arrow_types_that_spark_lacks_keep_their_values(read, tmp_path):
    columns = {
        "a.b": pa.FixedShapeTensorArray.from_numpy_ndarray(np.full((1, 2, 2), 255, np.uint8)),
        "large": pa.array([[2**32 - 1]], pa.large_list(pa.uint32())),
        "label": pa.array(["cat"]).dictionary_encode(),
        "moment": pa.array([1], pa.timestamp("ns")),
        "zoned": pa.array([1], pa.timestamp("ns", "Europe/Paris")),
    }
    expected = [([[255, 255], [255, 255]], [2**32 - 1], "cat")]
    feather.write_feather(pa.table(columns), tmp_path / "rows.feather")
    assert read(tmp_path / "rows.feather", ("a.b", "large")) == expected


def test_a_tensor_keeps_the_axes_that_its_permutation_gives(read, tmp_path):
    stored = pa.array([list(range(6)), None], pa.list_(pa.int8(), 6))
    kind = pa.fixed_shape_tensor(pa.int8(), [2, 3], permutation=[1, 0])
    table = pa.table({"x": pa.ExtensionArray.from_storage(kind, stored), "label": [0, 1]})
    feather.write_feather(table, tmp_path / "rows.arrow")
    assert read(tmp_path / "rows.arrow") == [(None, 1), ([[0, 3], [1, 4], [2, 5]], 0)]


def test_libsvm_gets_the_models_width_and_may_have_any_labels(read, tmp_path):
    path = tmp_path / "rows.libsvm"
    path.write_text("-1 1:0.5\n+1 2:3\n")
    rows = read(path, ("features",), width=3, label_as_text=True)
    assert [(list(x), label) for x, label in rows] == [([0.5, 0, 0], "-1"), ([0, 3, 0], "1")]


def test_a_catalog_table_is_written_and_read(spark, read):
    sources.write(spark.createDataFrame(ROWS, ["x", "label"]), "table:sources_test", False)
    try:
        assert read("table:sources_test") == ROWS
    finally:
        spark.sql("DROP TABLE sources_test")


def test_an_images_class_is_its_first_subfolder(read, tmp_path):
    root = tmp_path / "my pets [1]"
    names = [
        "big cat/a.JPG",
        "chién 50%/2024/b.png",
        "big cat/notes.txt",
        "c.jpeg",
        "big cat/_d.png",
    ]
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(name.rpartition("/")[2].encode())
    with pytest.warns(UserWarning, match="_d.png"):
        rows = read(root, ("features",))
    assert rows == [(b"a.JPG", "big cat"), (b"b.png", "chién 50%"), (b"c.jpeg", None)]


@classic_only
def test_images_have_their_classes_behind_a_uri_with_no_host(spark, tmp_path):
    (tmp_path / "pets/cat").mkdir(parents=True)
    (tmp_path / "pets/cat/a.png").write_bytes(b"a")
    session = spark.newSession()
    session.conf.set("fs.defaultFS", "viewfs://pictures/")
    session.conf.set("fs.viewfs.mounttable.pictures.link./lake", tmp_path.as_uri())
    frame, _ = sources.read(session, sources.SourceSpec("viewfs:/lake/pets"))
    assert [row.label for row in frame.collect()] == ["cat"]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("rows.parquet", "is not a Parquet file"),
        ("rows.arrow", "is not a whole Arrow file"),
        ("rows.jsonl", "Unrecognized token 'nonsense'"),
        ("rows.xlsx", "set data.format"),
    ],
)
def test_a_bad_file_gets_one_line(read, tmp_path, name, message):
    (tmp_path / name).write_text("nonsense, and more of it")
    with pytest.raises(ValueError, match=message) as caught:
        read(tmp_path / name)
    assert name in str(caught.value)
    assert "\n" not in str(caught.value)


def test_a_missing_table_is_refused(read):
    with pytest.raises(ValueError, match="`absent` cannot be found"):
        read("table:absent")


@pytest.fixture
def delta(tmp_path):
    """The folder of a Delta table, as far as a reader without Delta's package can tell."""
    for name in "_delta_log", "day=1":
        (tmp_path / "table" / name).mkdir(parents=True)
    (tmp_path / "table/_delta_log" / f"{0:020}.json").write_text("{}")
    parquet.write_table(TABLE, tmp_path / "table/day=1/part-0.parquet")
    return tmp_path / "table"


@pytest.mark.parametrize("location", ["{}", "file://{}", "file:{}/"])
def test_a_delta_table_is_refused_without_its_package(read, delta, location):
    with pytest.raises(ValueError, match=r"is a Delta table.*package.*delta"):
        read(location.format(delta))


@pytest.mark.parametrize("location", ["{}/day=1", "file://{}/*/*.parquet"])
def test_part_of_a_delta_table_is_refused(read, delta, location):
    with pytest.raises(ValueError, match="is part of a Delta table"):
        read(location.format(delta))


@classic_only
def test_a_delta_table_is_known_on_a_file_system_that_only_spark_has(spark, read, delta):
    settings = spark.sparkContext._jsc.hadoopConfiguration()
    settings.set("fs.viewfs.mounttable.tables.link./lake", delta.parent.as_uri())
    with pytest.raises(ValueError, match="is a Delta table"):
        read("viewfs://tables/lake/table")
    (delta / "_delta_log").rename(delta / "_other")
    assert read("viewfs://tables/lake/table") == ROWS


@classic_only
@pytest.mark.skipif(pyspark.__version__ < "4", reason="a source in Python needs Spark 4")
def test_a_delta_table_goes_to_the_source_of_that_name(spark, delta):
    from pyspark.sql.datasource import DataSource, DataSourceReader

    class Delta(DataSource, DataSourceReader):
        """Stands in for the package, and tells which path it was given."""

        name = classmethod(lambda cls: "delta")

        def schema(self):
            return "features string"

        def reader(self, schema):
            return self

        def read(self, partition):
            yield (self.options["path"],)

    session = spark.newSession()
    session.dataSource.register(Delta)
    frame, _ = sources.read(session, sources.SourceSpec(delta.as_uri()))
    assert [row.features for row in frame.collect()] == [delta.as_uri()]


FORMULAS = [
    "=1+1",
    "+A1",
    "-A1",
    "@x",
    "-1+1",
    " =1",
    "\t=1",
    "\r\n@x",
    "-1\n=2",
    "\uff1d1",
    "-inf",
]
HARMLESS = ["-1", "+1.5e-3", "-1,5", "-1,234.5", "-.5", "-7%", "a=b", "'=1", "a\r=1", "a\n=1"]


@pytest.mark.parametrize(("name", "escaping"), [("o.csv", True), ("o.tsv", True), ("o.csv", False)])
def test_a_spreadsheet_runs_no_cell_and_no_name(spark, tmp_path, name, escaping):
    rows = [(text, -2.5, [-1]) for text in FORMULAS + HARMLESS]
    frame = spark.createDataFrame(rows, ["=name()", "-1", "@list"]).coalesce(1)
    options = {} if escaping else {"escape_formulas": False}
    sources.write(frame, str(tmp_path / name), False, **options)
    (part,) = (tmp_path / name).glob("part-*")
    with part.open(newline="", encoding="utf-8") as file:
        header, *written = csv.reader(file, delimiter="\t" if "tsv" in name else ",")
    mark = "'" * escaping
    assert header == [f"{mark}=name()", "-1", f"{mark}@list"]
    texts = [mark + text for text in FORMULAS] + HARMLESS
    assert written == [[text, "-2.5", "[-1]"] for text in texts]


def test_csv_output_keeps_text_and_spells_out_arrays(spark, tmp_path):
    row = (' say "hi"', [1.5, 2.0], Vectors.dense([3.0]))
    sources.write(spark.createDataFrame([row], ["a.b", "c", "d"]), str(tmp_path / "o.csv"), False)
    (written,) = spark.read.csv(str(tmp_path / "o.csv"), header=True, escape='"').collect()
    assert (written["a.b"], json.loads(written.c)) == row[:2]
    assert json.loads(written.d)["values"] == [3.0]


def test_the_validation_share_is_seeded_and_stable(spark):
    def sides(rows, partitions, seed):
        frame = spark.range(rows, numPartitions=partitions)
        parts = sources.split(frame, ColumnSpec((("id",),)), 0.2, seed)
        return [{row.id for row in part.collect()} for part in parts]

    training, validation = sides(2000, 1, seed=0)
    assert training == set(range(2000)) - validation
    assert 340 < len(validation) < 460
    assert {row for row in sides(3000, 3, seed=0)[1] if row < 2000} == validation
    assert len(sides(2000, 1, seed=1)[1] & validation) < 120


def test_a_pattern_takes_columns_in_counting_order_but_never_the_label():
    found = ColumnSpec((("*",),), ("Y",), "w").among(["p10", "y", "W", "p2", "id"], unused=["ID"])
    assert found == ColumnSpec((("p2", "p10"),), ("y",), "W")


@pytest.mark.parametrize("name", ["rows.parquet", "rows.csv"])
def test_a_path_is_local_whatever_the_clusters_file_system(spark, read, tmp_path, name):
    spark.conf.set("fs.defaultFS", "unheard-of:///")
    try:
        frame = spark.range(1).selectExpr("2.5d AS x", "1d AS label")
        sources.write(frame, str(tmp_path / name), overwrite=False)
        assert read(tmp_path / name) == [(2.5, 1.0)]
    finally:
        spark.conf.unset("fs.defaultFS")


def test_a_worker_that_dies_is_not_the_users_mistake(spark, tmp_path):
    def die(batches):
        os._exit(1)

    with pytest.raises(Exception, match="exited unexpectedly") as caught:
        sources.write(spark.range(1).mapInArrow(die, "id long"), str(tmp_path / "out"), False)
    assert cause_of(caught.value)[1] == FAILURE
