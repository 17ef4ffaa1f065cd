"""However rows are partitioned and ordered, shards are even and each row counts once."""

import os
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from pyspark.sql import functions as F

import sparkdl
from sparkdl import nn, optim
from sparkdl.exchange import even_runs
from sparkdl.spark import split
from tests.ingestion.fits import assert_same_weights, assert_trains_like, linear, train
from tests.ml.connect import classic_only


def numbered(spark, start, end, partitions):
    ids = spark.range(start, end, numPartitions=partitions)
    return ids.selectExpr("array(id / 64, id % 5) AS features", "id % 3 AS label")


def arrays(rows):
    ids = np.arange(rows)
    return np.stack([ids / 64, ids % 5], 1), ids % 3


@pytest.mark.parametrize(
    ("rows", "make"),
    [
        (103, lambda spark: numbered(spark, 0, 100, 1).union(numbered(spark, 100, 103, 1))),
        (3, lambda spark: numbered(spark, 0, 3, 8)),
        (2, lambda spark: numbered(spark, 0, 2, 1)),
        (40, lambda spark: numbered(spark, 0, 40, 4).coalesce(1)),
        (40, lambda spark: numbered(spark, 0, 40, 4).orderBy(F.rand())),
    ],
    ids=["100 and 3", "3 in 8 partitions", "fewer than workers", "coalesce", "random order"],
)
def test_three_workers_equal_one(spark, rows, make):
    history = assert_trains_like(arrays(rows), make(spark), workers=3)
    assert [step.rows for step in history.steps] == [rows, rows]


@pytest.mark.parametrize(("batch", "sizes"), [(16, [16, 16, 1]), (7, [7, 7, 7, 7, 5])])
def test_a_step_is_the_mean_over_its_true_rows(spark, batch, sizes):
    """Row i moves only weight i, and by the same gradient as every other row."""
    frame = spark.range(33).selectExpr(
        "transform(sequence(0, 32), j -> j = id) AS features", "100 AS label"
    )
    model = sparkdl.Model(nn.Linear(33, 1, bias=False, weight_init=nn.init.zeros()), (33,))
    history = train(
        model, frame, loss="l1", optimizer=optim.SGD(lr=1), batch_size=batch, epochs=1, workers=2
    )
    assert [step.rows for step in history.steps] == sizes
    expected = sorted(1 / size for size in sizes for _ in range(size))
    np.testing.assert_allclose(np.sort(model.state_dict()["weight"][0]), expected, rtol=1e-6)


@pytest.mark.parametrize("features", ["id", "id % 500 = 0"], ids=["sorted", "mostly identical"])
def test_shards_are_even_and_mixed(spark, features):
    frame = spark.range(3000).selectExpr(f"{features} AS features", "int(id >= 1500) AS label")
    part = split.Part.of(frame, 0, ["features", "label"])
    dealt = split.deal([part], seed=0, holdings=even_runs(3, 3)).where("part = 0")
    shards = dealt.groupBy("shard").agg(F.count("*"), F.avg(part.aliases["label"])).collect()
    assert len(shards) == 3
    for _, rows, share in shards:
        assert 900 < rows < 1100
        assert 0.45 < share < 0.55


@pytest.mark.parametrize("rows", [1, 3])
def test_batch_norm_with_one_row_or_none_on_a_worker(spark, rows):
    """Equal rows take the workers in turn. Each alone is normalised by the running statistics."""
    network = nn.Sequential(nn.BatchNorm1d(2), nn.Linear(2, 3))
    model, expected = (sparkdl.Model(network, (2,), dtype="float64") for _ in range(2))
    train(model, spark.range(rows).selectExpr("array(1, 2) AS features", "1 AS label"), workers=3)
    train(expected, (np.array([[1.0, 2.0]]), np.array([1])))
    assert_same_weights(model, expected)
    np.testing.assert_array_equal(model.state_dict()["0.running_mean"], 0)


@classic_only
def test_the_source_is_computed_once_and_only_class_names_are_collected(spark, monkeypatch):
    computed, collected = spark.sparkContext.accumulator(0), []

    def counted(batches):
        for batch in batches:
            computed.add(len(batch))
            yield batch

    frame = numbered(spark, 0, 500, 2).withColumn("label", F.col("label").cast("string"))
    collect = type(frame).collect

    def watched(self):
        collected.extend(rows := collect(self))
        return rows

    monkeypatch.setattr(type(frame), "collect", watched)
    train(linear(2), frame.mapInArrow(counted, frame.schema), workers=2, epochs=3)
    assert computed.value == 500
    assert sorted(collected) == [("0",), ("1",), ("2",)]


def open_files(folder, process="self"):
    """Those directly in `folder` that this process or its descendants hold, named or not."""
    for descriptor in Path("/proc", process).glob("fd/*"):
        with suppress(OSError):
            if (target := descriptor.readlink()).parent == folder:
                yield target
    for children in Path("/proc", process).glob("task/*/children"):
        with suppress(OSError):
            for child in children.read_text().split():
                yield from open_files(folder, child)


@classic_only
def test_a_spilled_shard_trains_alike_and_leaves_no_file(spark):
    task = spark.sparkContext.parallelize([0], 1)
    (local,) = task.map(lambda _: os.environ["SPARK_LOCAL_DIRS"]).collect()
    folder = Path(local)
    frame, spilled = numbered(spark, 0, 2000, 2), []
    model, expected = linear(2), linear(2)
    options = {"workers": 2, "batch_size": 500}
    train(expected, frame, **options)
    train(
        model,
        frame,
        cluster=sparkdl.Cluster(shard_memory=1000),
        on_epoch=lambda _: spilled.extend(open_files(folder)),
        **options,
    )
    assert_same_weights(model, expected, rtol=0)
    assert spilled or not Path("/proc/self/fd").exists()
    assert not [each for each in folder.iterdir() if each.is_file()]
