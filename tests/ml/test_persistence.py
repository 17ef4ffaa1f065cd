import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from pyspark.errors import AnalysisException
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.evaluation import MulticlassClassificationEvaluator
from pyspark.ml.feature import VectorAssembler
from pyspark.ml.tuning import CrossValidator, ParamGridBuilder

import sparkdl
from sparkdl import losses, nn, optim, zoo
from sparkdl.spark import NeuralClassifier, NeuralRegressionModel, NeuralRegressor, delivery
from sparkdl.spark.ml import networks, persistence, pieces
from tests.ingestion.fits import assert_same_weights
from tests.release.test_formats import FORMATS

LOAD_AND_SCORE = """
import json, os, sys
from pyspark.ml.tuning import CrossValidatorModel
from pyspark.sql import SparkSession

builder = SparkSession.builder
if "SPARK_REMOTE" not in os.environ:
    builder = builder.master("local[1]").config("spark.ui.enabled", "false")
spark = builder.getOrCreate()
scored = CrossValidatorModel.load(sys.argv[2]).transform(spark.read.parquet(sys.argv[1]))
print(json.dumps([list(row.probability) for row in sorted(scored.collect())]))
"""


class Gated(nn.Module):
    def __init__(self, extra=None):
        shared = nn.Linear(None, 3, weight_regularizer=optim.L1L2(l2=0.1))
        self.twice = nn.Sequential(shared, nn.Tanh(), shared)
        self.gate = nn.Parameter(3, nn.init.normal())
        self.offsets, self.extra = np.arange(3.0), extra

    def forward(self, x):
        return self.twice(x) * self.gate + self.offsets


def round_trip(instance, path):
    instance.write().overwrite().save(str(path))
    return type(instance).load(str(path))


def graph(network, shape):
    return sparkdl.Model(network, shape)._state.graph


@pytest.mark.full
def test_a_cross_validated_pipeline_loads_in_a_new_process(spark, tmp_path):
    table = spark.range(120).selectExpr("id", "id % 3 AS label", "id % 3 + rand(1) / 9 AS a")
    table.write.parquet(str(tmp_path / "rows"))
    rows = spark.read.parquet(str(tmp_path / "rows"))
    classifier = NeuralClassifier(epochs=60, checkpointDir=tmp_path / "checkpoints", network=[16])
    rates = [{"name": "sgd", "lr": 0}, {"name": "adam", "lr": 0.05}]
    assembler = VectorAssembler(inputCols=["a", "id"], outputCol="features")
    tuned = CrossValidator(
        estimator=Pipeline(stages=[assembler, classifier]),
        estimatorParamMaps=ParamGridBuilder().addGrid(classifier.optimizer, rates).build(),
        evaluator=MulticlassClassificationEvaluator(metricName="accuracy"),
        numFolds=2,
        parallelism=2,
        seed=0,
    ).fit(rows)
    assert tuned.avgMetrics[0] < 0.9 < tuned.avgMetrics[1]
    assert len(list((tmp_path / "checkpoints").iterdir())) == 2 * 2 + 1

    tuned.save(str(tmp_path / "tuned"))
    command = [sys.executable, "-c", LOAD_AND_SCORE, tmp_path / "rows", tmp_path / "tuned"]
    printed = subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=600).stdout
    expected = [list(row.probability) for row in sorted(tuned.transform(rows).collect())]
    assert json.loads(printed.splitlines()[-1]) == expected


def test_an_unfitted_pipeline_keeps_its_params(spark, tmp_path):
    estimator = NeuralClassifier(
        network=Gated(),
        optimizer=optim.SGD(lr=optim.StepLR(0.1, 2)),
        loss=losses.CrossEntropyLoss(label_smoothing=0.1),
        featuresCols=["a", "=b\n"],
    )
    (loaded,) = round_trip(Pipeline(stages=[estimator]), tmp_path / "saved").getStages()
    assert loaded.uid == estimator.uid
    assert loaded.extractParamMap() == estimator.extractParamMap()


def test_a_network_of_known_shape_is_saved_traced_and_fits_alike(spark, tmp_path):
    estimator = NeuralClassifier(network=Gated(extra=len), inputShape=[3], epochs=1, seed=4)
    loaded = round_trip(estimator, tmp_path / "saved")
    rows = spark.range(9).selectExpr("array(id, 1, 2) AS features", "id % 3 AS label")
    assert_same_weights(loaded.fit(rows).model, estimator.fit(rows).model, rtol=0)

    with pytest.raises(ValueError, match=r"builtin_function_or_method\. Set inputShape"):
        round_trip(estimator.setInputShape(None), tmp_path / "saved")
    assert NeuralClassifier.load(str(tmp_path / "saved")).getInputShape() == [3]


def test_a_fitted_model_is_saved_in_pieces_and_checked(spark, tmp_path, monkeypatch):
    monkeypatch.setattr(pieces, "PIECE", 100)
    monkeypatch.setattr(pieces, "BATCH", 500)
    fitted = NeuralRegressionModel(sparkdl.Model(nn.Linear(9, 9), (9,)), predictionCol="y")
    loaded = round_trip(fitted, tmp_path)
    assert_same_weights(loaded.model, fitted.model, rtol=0)
    assert loaded.getPredictionCol() == "y"

    with pytest.raises(ValueError, match=r"it holds a sparkdl\.spark\.NeuralRegressionModel"):
        NeuralRegressor.load(str(tmp_path))
    with pytest.raises(ValueError, match=r"cannot load a NeuralRegressor from .*absent"):
        NeuralRegressor.load(str(tmp_path / "absent"))
    next((tmp_path / "data").glob("*.parquet")).write_bytes(b"cut short")
    with pytest.raises(ValueError, match="cannot load a NeuralRegressionModel"):
        NeuralRegressionModel.load(str(tmp_path))
    monkeypatch.setattr(persistence, "VERSION", 0)
    with pytest.raises(ValueError, match=r"format version is 2.*upgrade"):
        NeuralRegressionModel.load(str(tmp_path))


def regression(seed):
    return NeuralRegressionModel(sparkdl.Model(nn.Linear(2, 1), (2,), seed))


def assert_holds(path, fitted):
    loaded = NeuralRegressionModel.load(str(path))
    assert loaded.uid == fitted.uid
    assert_same_weights(loaded.model, fitted.model, rtol=0)


def test_the_earlier_model_stays_until_the_new_one_is_whole(spark, tmp_path, monkeypatch):
    earlier, killed, later = map(regression, range(3))
    earlier.save(str(tmp_path / "m"))

    def then_killed(write):
        def written(*given):
            write(*given)
            raise SystemExit

        return written

    writer = type(spark.range(1).write)
    for last_write, survivor in ("parquet", earlier), ("text", killed):
        with monkeypatch.context() as patch:
            patch.setattr(writer, last_write, then_killed(getattr(writer, last_write)))
            with pytest.raises(SystemExit):
                killed.write().overwrite().save(str(tmp_path / "m"))
        assert_holds(tmp_path / "m", survivor)

    later.write().overwrite().save(str(tmp_path / "m"))
    assert_holds(tmp_path / "m", later)
    assert sorted(os.listdir(tmp_path / "m")) == ["data-2", "metadata"]
    assert len(list(tmp_path.glob("m/metadata/part-*"))) == 1
    with pytest.raises(AnalysisException, match="already exists"):
        earlier.save(str(tmp_path / "m"))
    assert_holds(tmp_path / "m", later)


@pytest.mark.parametrize("lost", ["parquet", "text"])
def test_a_save_whose_files_stay_with_an_executor_fails(spark, tmp_path, monkeypatch, lost):
    """As on a cluster with no shared disk, where Spark commits an empty folder and says nothing."""
    earlier, later = map(regression, range(2))
    earlier.save(str(tmp_path / "m"))
    writer = type(spark.range(1).write)
    monkeypatch.setattr(writer, lost, lambda _, path: os.makedirs(path, exist_ok=True))
    for name in "m", "new":
        with pytest.raises(ValueError, match=r"not every executor shares .*0 of \d+ .*Give a URI"):
            later.write().overwrite().save(str(tmp_path / name))
    assert_holds(tmp_path / "m", earlier)


def test_overwriting_replaces_all_that_is_at_the_path_and_nothing_beside_it(spark, tmp_path):
    for name in ("m* [1]%20ü", "m2 1%20ü"):  # the first, as a pattern, matches the second
        shutil.copytree(FORMATS[1] / "fitted-pipeline", tmp_path / name)
    path, fitted = tmp_path / "m* [1]%20ü", regression(0)
    (path / "old notes%21").write_text("mine")
    before = sorted((tmp_path / "m2 1%20ü").rglob("*"))
    fitted.write().overwrite().save(str(path))
    assert_holds(path, fitted)
    assert sorted(os.listdir(path)) == ["data-1", "metadata"]
    assert sorted((tmp_path / "m2 1%20ü").rglob("*")) == before


def test_an_estimator_that_would_not_load_is_not_saved(spark, tmp_path):
    layer = nn.Linear(2, 2)
    layer.out_features = 0
    with pytest.raises(ValueError, match=r"cannot save a NeuralClassifier .* out_features"):
        NeuralClassifier(network=layer).save(str(tmp_path / "m"))
    assert not os.listdir(tmp_path)


def test_a_large_model_reaches_executors_as_files(spark, monkeypatch):
    monkeypatch.setattr(delivery, "LARGEST_INLINE", 100)
    rows = spark.range(1).selectExpr("array(1, 2) AS features")
    for seed in (7, 8, 7):
        fitted = regression(seed)
        assert delivery.deliver(spark, fitted.model._state).contents is None
        found = fitted.transform(rows).first().prediction
        assert found == pytest.approx(fitted.model.predict([1, 2])[0])


@pytest.mark.full
def test_a_pipeline_of_a_gigabyte_saves_loads_and_scores_in_the_default_heap(spark, tmp_path):
    layers = [nn.Linear(2500, 2500) for _ in range(40)]
    model = sparkdl.Model(nn.Sequential(*layers), (2500,))
    loaded = round_trip(PipelineModel([NeuralRegressionModel(model)]), tmp_path / "m")
    assert np.array_equal(loaded.stages[0].model._state.weights, model._state.weights)
    rows = spark.range(1, numPartitions=1).selectExpr("array_repeat(1, 2500) AS features")
    found = loaded.transform(rows).first().prediction
    np.testing.assert_allclose(found, model.predict(np.ones(2500)), atol=1e-6)
    shutil.rmtree(tmp_path / "m")


def through_json(network):
    return networks.from_config(json.loads(json.dumps(networks.to_config(network))))


def test_every_layer_is_made_again_from_its_configuration():
    pytest.importorskip("torch")  # the cases are shared with the comparisons against it
    from tests.nn.cases import CASES

    for name, case in CASES.items():
        network, shapes = case.build(nn), [each.shape for each in case.inputs]
        if not networks.has_own_classes(network):
            assert graph(through_json(network), shapes) == graph(network, shapes), name


@pytest.mark.parametrize(
    ("network", "shape"),
    [(Gated().freeze(), (3,)), (zoo.resnet20(), (3, 8, 8))],
    ids=["own", "zoo"],
)
def test_other_modules_are_made_again_from_their_attributes(network, shape):
    assert graph(through_json(network), shape) == graph(network, shape)


@pytest.mark.parametrize("name", ["this.Network", "subprocess.Popen"])
def test_only_a_module_that_is_already_defined_can_be_named(name):
    with pytest.raises(ValueError, match="import that class first"):
        networks.from_config({"class": name, "members": {}})
    assert "this" not in sys.modules
