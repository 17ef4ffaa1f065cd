import numpy as np
import pandas as pd
import pytest
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.evaluation import BinaryClassificationEvaluator, RegressionEvaluator
from pyspark.ml.feature import VectorAssembler

import sparkdl
from sparkdl.spark import TabularClassifier, TabularRegressor
from sparkdl.spark.predicting import unseen
from tests.tables.rows import customers, measured


def local(rows=300, seed=0):
    frame = customers(rows, seed).rename(columns={"spend": "spend.`total`"})
    return frame.assign(joined=frame.joined.dt.date)


def test_executors_measure_what_this_process_does(spark):
    frame = spark.createDataFrame(local()).repartition(5)
    assert measured(frame, ["churned"]).encoding == measured(local(), ["churned"]).encoding
    with pytest.raises(ValueError, match="'income': expected a weight of at least 0"):
        measured(frame.fillna(1), ["churned"], weight="income")


def test_a_survey_of_many_pieces_arrives_whole(spark):
    tags = [["a"] * (i % 2) + ["b"] * (i % 3) for i in range(9000)]
    rows = pd.DataFrame({"x": np.arange(9000) ** 0.5, "y": tags})
    frame = spark.createDataFrame(rows).repartition(3)
    found, expected = measured(frame, ["y"]), measured(rows, ["y"])
    assert (found.encoding, found.target) == (expected.encoding, expected.target)


def test_a_dataframe_trains_and_is_scored_as_a_local_table_is(spark):
    model = sparkdl.fit_table(spark.createDataFrame(local()), "churned", workers=2, progress=False)
    rows = local(100, seed=1)
    rows.loc[:2, "plan"] = "gold"
    frame = spark.createDataFrame(rows)
    scored = sparkdl.predict(model, frame).toPandas()
    with pytest.warns(UserWarning, match="3 in 'plan'"):
        expected = sparkdl.predict(model, rows)
    np.testing.assert_allclose(
        np.stack(scored.probability), np.stack(expected.probability), atol=1e-6
    )
    assert (scored.prediction == rows.churned).mean() > 0.9
    assert unseen(model, frame) == {"plan": 3}
    assert next(iter(sparkdl.importance(model, frame))) == "income"


def test_the_estimators_suit_pipelines_and_evaluators(spark, tmp_path):
    rows = spark.range(200, numPartitions=1).selectExpr(
        "sin(id) a",
        "cos(id * 3) b",
        "named_struct('at', timestamp_seconds(id * 9973), 'kind', chr(65 + id % 2)) event",
        "sin(id) > 0 positive",
        "sin(id) * 10 + id % 2 * 10 amount",
        "id % 5 = 0 held",
    )
    stages = [
        VectorAssembler(inputCols=["a", "b"], outputCol="vector"),
        TabularRegressor(labelCol="amount", featuresCols=["vector", "event"], numWorkers=1)
        .setPredictionCol("guess")
        .setCheckpointDir(str(tmp_path / "checkpoints")),
        TabularClassifier(
            labelCol="positive", excludeCols=["amount", "guess"], numWorkers=1
        ).setValidationIndicatorCol("held"),
    ]
    Pipeline(stages=stages).save(str(tmp_path / "pipeline"))
    fitted = Pipeline.load(str(tmp_path / "pipeline")).fit(rows)
    assert "val_loss" in fitted.stages[-1].history.epochs[0]
    fitted.save(str(tmp_path / "fitted"))
    scored = PipelineModel.load(str(tmp_path / "fitted")).transform(rows.drop("held"))
    scored = scored.withColumn("label", scored.positive.cast("double")).cache()
    assert RegressionEvaluator(predictionCol="guess", labelCol="amount").evaluate(scored) < 1.5
    assert BinaryClassificationEvaluator().evaluate(scored) > 0.99
    assert scored.where("prediction = label").count() > 190
    scored.unpersist()
