"""Arrow batches stay small in bytes. Only Spark 3.5 needs our help with those that it sends."""

import io

import numpy as np
import pyarrow as pa
import pyspark
import pytest
from PIL import Image
from pyarrow import feather
from pyspark.sql import functions as F

import sparkdl
from sparkdl import nn
from sparkdl.data import Field
from sparkdl.job.recording import findings
from sparkdl.spark import batches, score, udf
from sparkdl.spark.ml.screening import screened
from sparkdl.spark.sources import arrow_files
from sparkdl.training.config import TrainConfig

ROWS = "spark.sql.execution.arrow.maxRecordsPerBatch"


@pytest.fixture(autouse=True)
def _default_settings(request):
    yield
    if "spark" in request.fixturenames:
        for name in ROWS, batches._LASTING_ROWS:
            request.getfixturevalue("spark").conf.unset(name)


def photographs(spark, count, size):
    """In one partition. A PNG file may have any bytes after its end."""
    Image.new("L", (4, 4), 9).save(file := io.BytesIO(), "PNG")
    padding = F.expr(f"binary(repeat(string(id % 10), {size}))")
    content = F.concat(F.lit(file.getvalue()), padding)
    label = (F.col("id") % 2).alias("label")
    return spark.range(count, numPartitions=1).select(content.alias("features"), label)


def network():
    return nn.Sequential(nn.Flatten(), nn.Linear(16, 2))


@pytest.mark.full
@pytest.mark.parametrize("use", ["fit", "score", "report", "screen"])
def test_ten_thousand_photographs_in_a_partition_pass(spark, use):
    model, data = sparkdl.Model(network(), (1, 4, 4)), photographs(spark, 10_000, 220_000)
    if use == "fit":
        rows = sparkdl.fit(model, data, epochs=1, workers=1, progress=False).epochs[0].rows
    elif use == "score":
        rows = score(model, data).agg(F.count("prediction")).first()[0]
    elif use == "report":
        config = TrainConfig.of(model, validating=False)
        rows = findings.predictions(model, data, config, 10_000)["predictions"]["rows"]
    else:
        fields = [Field(("features",), (1, 4, 4), "float32")]
        rows = screened(data, data.columns, fields, "label").count()
    assert rows == 10_000


@pytest.mark.skipif(pyspark.__version__ >= "4", reason="Spark 4 counts bytes itself")
def test_a_fit_puts_the_setting_back_unless_scoring_needs_it(spark):
    model, data = sparkdl.Model(network(), (1, 4, 4)), photographs(spark, 4, 1)

    def during_and_after(step=lambda: None):
        seen = []

        def on_step(record):
            seen.append(spark.conf.get(ROWS))
            step()

        sparkdl.fit(model, data, epochs=1, workers=1, progress=False, on_step=on_step)
        return *seen, spark.conf.get(ROWS)

    spark.conf.set(ROWS, 5000)
    score(model, spark.range(1).select(F.array_repeat("id", 16).alias("features")))
    assert during_and_after() == ("31", "5000")  # the label has its bytes too
    assert during_and_after(lambda: score(model, data)) == ("31", "32")
    spark.conf.set(ROWS, 7)
    assert during_and_after() == ("7", "7")


@pytest.mark.parametrize("run", [udf._on_arrow, udf._on_pandas])
def test_large_predictions_go_back_in_pieces(monkeypatch, run):
    monkeypatch.setattr(batches, "LARGEST_BATCH", 2000)
    values = np.arange(1000.0).reshape(10, 100).tolist()
    sent = [pa.array(each) for each in run(lambda _: iter([[pa.array(values)]]), ["y"], iter([]))]
    assert max(map(len, sent)) == 2
    assert pa.chunked_array(sent).to_pylist() == values


def test_an_arrow_files_rows_go_to_spark_in_pieces(monkeypatch):
    monkeypatch.setattr(batches, "LARGEST_BATCH", 2000)
    table = pa.table({"x": [b"a"] * 50 + [b"b" * 900] * 8 + [b"c" * 5000]})
    feather.write_feather(table, file := io.BytesIO())
    contents = pa.record_batch({"path": ["rows.arrow"], "content": [file.getvalue()]})
    sent = list(arrow_files._rows("arrow", table.schema, False, [contents]))
    assert all(each.nbytes <= 2000 for each in sent[:-1])
    assert len(sent[-1]) == 1
    assert pa.Table.from_batches(sent) == table
