import json
import subprocess
import sys

import numpy as np
import pytest
from pyspark.ml import Pipeline
from pyspark.ml.evaluation import MulticlassClassificationEvaluator
from pyspark.ml.feature import VectorAssembler
from pyspark.ml.tuning import CrossValidator, ParamGridBuilder

import sparkdl
from sparkdl import losses, nn, optim, zoo
from sparkdl.spark import NeuralClassifier, NeuralRegressionModel, NeuralRegressor
from sparkdl.spark.ml import networks, persistence
from tests.ingestion.fits import assert_same_weights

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
    monkeypatch.setattr(persistence, "PIECE", 100)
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
    with pytest.raises(ValueError, match=r"format version is 1.*upgrade"):
        NeuralRegressionModel.load(str(tmp_path))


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
