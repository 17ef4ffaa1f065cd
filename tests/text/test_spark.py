"""String columns on Spark."""

import numpy as np
import pyarrow as pa
import pytest
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.feature import VectorAssembler

import sparkdl
from sparkdl import nn, optim
from sparkdl.model import saving, state_of
from sparkdl.spark import NeuralClassifier, NeuralRegressor, TextEmbedder, heads
from sparkdl.spark.delivery import ShippedModel
from sparkdl.spark.scorer import Scorer
from tests.checkpoints.run import at_step, outcome
from tests.recovery.faults import kill_worker
from tests.texts import sentences, text_model

TEXTS, TOPICS = sentences(60)
SECONDS = ["", 'a "saw",\nköln', "axe " * 50, *sentences(57, seed=1)[0]]
FAST = {"learningRate": 0.05, "batchSize": 16, "epochs": 10, "numWorkers": 2}

pytestmark = pytest.mark.filterwarnings("ignore:the text of")


@pytest.fixture(scope="module")
def rows(spark):
    data = list(zip(range(60), TEXTS, SECONDS, TOPICS, strict=True))
    return spark.createDataFrame(data, "id long, text string, second string, label string")


def column(frame, name):
    return [row[name] for row in frame.sort("id").collect()]


def assert_close(found, expected):
    np.testing.assert_allclose(np.array([list(each) for each in found]), expected, atol=1e-5)


def test_executors_count_cut_texts_and_measure_as_this_process_does(rows):
    model, features = text_model(), ["text", "second"]
    model.class_names = sorted(set(TOPICS))
    with pytest.warns(UserWarning, match="the text of 1 of 60 rows"):
        found = sparkdl.evaluate(model, rows, features=features, workers=2)
    assert found == pytest.approx(sparkdl.evaluate(model, ([TEXTS, SECONDS], TOPICS)))


def test_score_and_sql_take_texts_and_pairs(spark, rows):
    model = text_model()
    sparkdl.spark.register_function(spark, "one", model, handle_invalid="skip")
    sparkdl.spark.register_function(spark, "two", model, ["a", "b"])
    found = sparkdl.spark.score(model, rows, "second").selectExpr(
        "*", "one(text) AS a", "two(text, second) AS b", "one(if(id > 0, text, null)) AS c"
    )
    _, _, _, _, scored, one, two, gaps = zip(*sorted(found.collect()), strict=True)
    assert_close(scored, model.predict(SECONDS))
    assert_close(one, model.predict(TEXTS))
    assert_close(two, model.predict(TEXTS, SECONDS))
    assert [each is None for each in gaps] == [True] + [False] * 59


def test_a_scoring_task_warns_once_of_what_it_cut():
    model = ShippedModel("cut", saving.serialise(state_of(text_model())))
    scorer = Scorer(model, (("text",),), ["text"], False, heads.vectors, 43)
    with pytest.warns(UserWarning, match="the text of 2 of 120 rows") as caught:
        list(scorer(iter([[pa.array(SECONDS)]] * 2)))
    assert len(caught) == 1


def test_a_classifier_learns_from_strings_and_is_saved(rows, tmp_path):
    estimator = NeuralClassifier(network=text_model(), featuresCol="text", **FAST)
    Pipeline(stages=[estimator]).fit(rows).save(str(tmp_path / "fitted"))
    fitted = PipelineModel.load(str(tmp_path / "fitted"))
    assert column(fitted.transform(rows), "prediction") == TOPICS


def test_a_regressor_learns_from_pairs(rows):
    rows = rows.selectExpr("id", "'my' AS first", "text", "double(label = 'tool') AS label")
    estimator = NeuralRegressor(network=text_model(1), featuresCols=["first", "text"], **FAST)
    found = column(estimator.fit(rows).transform(rows), "prediction")
    assert [each > 0.5 for each in found] == [each == "tool" for each in TOPICS]


def test_an_embedder_is_saved_in_a_pipeline_and_reads_a_stream(spark, rows, tmp_path):
    model = text_model(5)
    embedder = TextEmbedder(model=model, inputCol="second").setOutputCol("vector")
    assembler = VectorAssembler(inputCols=["vector", "id"], outputCol="both", handleInvalid="keep")
    Pipeline(stages=[embedder, assembler]).fit(rows).save(str(tmp_path / "fitted"))
    rows.write.parquet(str(tmp_path / "in"))
    stream = spark.readStream.schema(rows.schema).parquet(str(tmp_path / "in"))
    embedded = PipelineModel.load(str(tmp_path / "fitted")).transform(stream)
    writer = embedded.writeStream.option("checkpointLocation", str(tmp_path / "log"))
    assert writer.trigger(availableNow=True).start(str(tmp_path / "out")).awaitTermination(300)
    expected = np.column_stack([model.predict(SECONDS), np.arange(60)])
    assert_close(column(spark.read.parquet(str(tmp_path / "out")), "both"), expected)


def test_an_embedder_refuses_a_null_or_gives_it_no_vector(spark):
    rows = spark.createDataFrame([(0, ""), (1, None)], "id long, text string")
    embedder = TextEmbedder(text_model(1))
    with pytest.raises(Exception, match=r"'text': expected a value, got null.*id=1"):
        embedder.transform(rows).collect()
    empty, null = column(embedder.setHandleInvalid("skip").transform(rows), "embedding")
    assert_close([empty], embedder.model.predict([""]))
    assert null is None


def test_an_embedder_needs_a_text_model(spark):
    with pytest.raises(ValueError, match="model: expected a text model that gives one vector"):
        TextEmbedder(sparkdl.Model(nn.Linear(2, 2), (2,)))


@pytest.mark.full
@pytest.mark.parametrize("aggregation", ["direct", "sharded"])
def test_a_killed_worker_changes_no_bit(rows, aggregation):
    def train(**more):
        model = text_model()
        settings = {"features": ["text", "second"], "workers": 2, "aggregation": aggregation}
        return model, sparkdl.fit(
            model, rows, "cross_entropy", optim.AdamW(0.05), 8, **settings, **more
        )

    model, history = train(on_step=at_step(11, kill_worker))
    assert [(each["step"], each["exact"]) for each in history.recoveries] == [(12, True)]
    assert outcome(model, history) == outcome(*train())
