import re

import numpy as np
import pyarrow as pa
import pytest
from pyspark.errors import PythonException
from pyspark.ml.linalg import Vectors
from pyspark.sql import functions as F

import sparkdl
from sparkdl import nn
from sparkdl.model import saving
from sparkdl.spark import NeuralClassificationModel, register_function, score, scoring
from tests.nn.case import network

X = np.random.default_rng(0).normal(size=(20, 4))


class TwoByTwo(nn.Module):
    def __init__(self):
        self.left, self.right = nn.Linear(4, 3), nn.Linear(1, 1)

    def forward(self, x, y):
        return self.left(x), self.right(y)


@pytest.fixture
def model():
    return sparkdl.Model(nn.Linear(4, 3), (4,))


@pytest.fixture(scope="module")
def rows(spark):
    return spark.createDataFrame(list(enumerate(X.tolist())), "id long, features array<double>")


def column(frame, name="prediction"):
    return [row[name] for row in sorted(frame.collect(), key=lambda row: row["id"])]


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    "upstream",
    [
        lambda frame: frame.where("id < 7").union(frame.where("id >= 7")),
        lambda frame: frame.coalesce(1),
        lambda frame: frame.orderBy(F.rand()),
    ],
    ids=["union", "coalesce", "random order"],
)
def test_each_prediction_sits_in_its_own_row(model, rows, upstream):
    assert_close(column(score(model, upstream(rows))), model.predict(X))


def test_other_columns_keep_their_names_types_and_values(model, rows):
    frame = rows.selectExpr(
        "id",
        "features AS `a.b``c 名`",
        "map(id, array(named_struct('x', id, 'x', 1))) AS `a map`",
        "timestamp_micros(id) AS moment",
        "CAST(id AS decimal(38, 9)) AS exact",
        "NULL AS nothing",
    ).withMetadata("exact", {"unit": "m"})
    scored = score(model, frame, "a.b`c 名", output="y.hat")
    assert scored.schema[:-1] == frame.schema
    assert [row[:-1] for row in scored.collect()] == [tuple(row) for row in frame.collect()]
    assert_close(column(scored, "y.hat"), model.predict(X))
    assert scored.select(frame["id"]).columns == ["id"]


def test_names_may_differ_only_in_case_or_not_at_all(model, rows):
    frame = rows.selectExpr("id", "features AS x", "array(1) AS X", "1 AS twin", "2 AS twin")
    scored = score(model, frame, "x")
    assert scored.columns == ["id", "x", "X", "twin", "twin", "prediction"]
    assert_close(column(scored), model.predict(X))


def test_an_image_comes_out_in_its_shape(spark):
    model = sparkdl.Model(nn.Conv2d(1, 2, 1), (1, 2, 2), dtype="float64")
    vectors = [Vectors.dense(X[0]), Vectors.sparse(4, {1: 2.0}), Vectors.sparse(4, {})]
    scored = score(
        model, spark.createDataFrame(list(enumerate(vectors)), ["id", "features"]).coalesce(1)
    )
    assert scored.dtypes[-1] == ("prediction", "array<array<array<double>>>")
    images = np.reshape([each.toArray() for each in vectors], (3, 1, 2, 2))
    assert_close(column(scored), model.predict(images))


def test_several_inputs_and_outputs_with_class_names(rows):
    model = sparkdl.Model(TwoByTwo(), [(4,), (1,)])
    model.class_names = ["cat", "=1+1", "犬"]
    found = column(score(model, rows, ["features", "id"]))
    logits, values = model.predict(X, np.arange(20)[:, None])
    assert [row.output_0 for row in found] == [model.class_names[i] for i in logits.argmax(1)]
    assert_close([row.output_1 for row in found], values)


def spoiled(rows):
    return rows.selectExpr(
        "id",
        "CASE id WHEN 3 THEN NULL WHEN 4 THEN array(1d) WHEN 5 THEN array(1d, 1d, 1d, NULL)"
        " ELSE features END AS features",
    )


def test_an_invalid_row_is_named_in_one_line_under_one_frame(model, rows):
    message = r"ValueError: column 'features': expected 4 values.*got 1, in the row with id=4"
    with pytest.raises(PythonException, match=message) as caught:
        score(model, spoiled(rows).where("id IN (0, 4)")).collect()
    assert len(re.findall(r'File ".*sparkdl/(?:spark|data)/', str(caught.value))) == 1


def test_a_skipped_row_stays_with_a_null_prediction(model, rows):
    found = column(score(model, spoiled(rows), handle_invalid="skip"))
    assert [i for i, each in enumerate(found) if each is None] == [3, 4, 5]
    assert_close(found[6:], model.predict(X[6:]))
    assert column(score(model, spoiled(rows).where("id = 3"), handle_invalid="skip")) == [None]


def test_a_changed_model_is_not_mistaken_for_the_one_that_a_worker_holds(model, rows):
    before, expected = score(model, rows), model.predict(X)
    model.reset(1)
    assert_close(column(before), expected)
    assert_close(column(score(model, rows)), model.predict(X))


def test_a_worker_loads_a_model_once_for_all_of_its_tasks(model, monkeypatch):
    model.reset(99)
    state, loads, load = model._state, [], saving.deserialise
    monkeypatch.setattr(saving, "deserialise", lambda *files: loads.append(1) or load(*files))
    for _ in range(3):
        fields, (head, _) = scoring._fields(state, "x"), scoring._outputs(state)
        task = scoring._scorer(None, state, fields, ["x"], "error", head)
        ((found,),) = task(iter([[pa.array(X.tolist())]]))
        assert_close(found.to_pylist(), model.predict(X))
    assert loads == [1]


def test_large_rows_are_scored_a_few_at_a_time(spark):
    model = sparkdl.Model(nn.Linear(2**15, 1), (2**15,))
    frame = spark.range(150, numPartitions=1)
    frame = frame.selectExpr("id", f"array_repeat(tinyint(id % 7), {2**15}) AS features")
    expected = model.predict(np.repeat(np.arange(150)[:, None] % 7, 2**15, axis=1))
    assert_close(column(score(model, frame).drop("features")), expected)


def test_a_stream_is_scored(spark, model, rows, tmp_path):
    rows.write.parquet(str(tmp_path / "in"))
    stream = spark.readStream.schema(rows.schema).parquet(str(tmp_path / "in"))
    scored = NeuralClassificationModel(model).transform(score(model, stream, output="logits"))
    writer = scored.writeStream.option("checkpointLocation", str(tmp_path / "log"))
    assert writer.trigger(availableNow=True).start(str(tmp_path / "out")).awaitTermination(120)
    written = spark.read.parquet(str(tmp_path / "out"))
    assert_close(column(written, "logits"), model.predict(X))
    assert column(written) == model.predict(X).argmax(1).tolist()


def test_sql_functions(spark, model, rows):
    register_function(spark, "whole", model)
    register_function(spark, "joined", model, ["a", "b"], handle_invalid="skip")
    found = rows.selectExpr(
        "id", "whole(features) AS a", "joined(slice(features, 1, 3), features[3]) AS b"
    )
    assert_close([row[1:] for row in sorted(found.collect())], np.stack([model.predict(X)] * 2, 1))
    with pytest.raises(Exception, match="expected 1 arguments, got 2"):
        rows.selectExpr("whole(features, id)").collect()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"features": "feature"}, "did you mean 'features'"),
        ({"features": "id"}, "expected 4 values in a row, got 1"),
        ({"output": "ID"}, "has a column 'ID' already"),
        ({"handle_invalid": "keep"}, "expected one of 'error', 'skip'"),
        ({"data": X}, "expected a Spark DataFrame"),
    ],
)
def test_mistakes_are_refused_before_any_job(model, rows, arguments, message):
    with pytest.raises(ValueError, match=message):
        score(model, **{"data": rows} | arguments)


@pytest.mark.parametrize("arrow", [True, False], ids=["arrow", "pandas"])
def test_integers_and_bools_keep_their_types(spark, arrow, monkeypatch):
    def forward(x):
        return x.argmax(1) + 2**60, x.argsort(1), x[:, 0] > 0, x > 0, x

    if not arrow:
        monkeypatch.delattr("pyspark.sql.pandas.functions.arrow_udf", raising=False)
    model = sparkdl.Model(network(nn, forward), (2,))
    model.class_names = ["a", "b"]
    frame = spark.createDataFrame([(0, [-1.0, 3.0]), (1, None)], "id long, features array<double>")
    scored = score(model, frame.coalesce(1), handle_invalid="skip").select("id", "prediction.*")
    kinds = ["bigint", "array<bigint>", "boolean", "array<boolean>", "string"]
    assert [kind for _, kind in scored.dtypes[1:]] == kinds
    assert sorted(map(tuple, scored.collect())) == [
        (0, 2**60 + 1, [0, 1], False, [False, True], "b"),
        (1, *[None] * 5),
    ]
