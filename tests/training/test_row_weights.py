"""A weight of k is k copies of the row, for all that a fit measures."""

import shutil

import numpy as np
import pyarrow as pa
import pytest

import sparkdl
from sparkdl import nn
from sparkdl.spark import NeuralClassifier, NeuralRegressor
from tests.training import first_release
from tests.training.rows import assert_weights, classified, fit, frame, small_model

X, Y = classified(300)
COPIES = np.arange(len(X)) % 4
WILD = np.where(COPIES[:, None] == 0, X * 1e30, X)

VISITS = {
    "city": np.array(["Lima", "Oslo", "Rome", "Bern", "Graz", "Kyiv", "Riga", "Baku"]),
    "numbers": X[:8, :2],
    "label": np.array(["no", "yes", "no", "maybe", "never", "yes", "no", "always"]),
    "weight": np.array([1, 2, 3, 0, 0, 1, 0, 0]),
}


def standardized(shape=(6,), outputs=3, dtype="float64"):
    network = nn.Sequential(nn.Standardize(), nn.Flatten(), nn.Linear(6, outputs))
    return sparkdl.Model(network, shape, dtype=dtype)


@pytest.mark.parametrize("shape", [(6,), (2, 3)])
def test_standardize_counts_copies(shape):
    weighted, repeated = standardized(shape), standardized(shape)
    fit(weighted, (WILD, Y, COPIES), weight="weight", batch_size=1000)
    fit(repeated, (X.repeat(COPIES, axis=0), Y.repeat(COPIES)), batch_size=1000)
    assert_weights(weighted, repeated, 1e-13)


def test_a_weightless_row_may_hold_anything():
    x, y = WILD.copy(), X[:, 0].copy()
    x[0, 0], y[4], y[8] = np.nan, 1e38, np.inf
    some, model, expected = COPIES > 0, *(standardized((6,), 1, "float32") for _ in range(2))
    options = {"loss": "mse", "weight": "weight"}
    history = fit(model, (x, y, COPIES), **options, batch_size=16)
    fit(expected, (x[some], y[some], COPIES[some]), **options, batch_size=16)
    assert_weights(model, expected, 0)
    assert (history.skipped, history.epochs[0].rows) == (0, some.sum())
    options["metrics"] = ["rmse", "r2"]
    copied = sparkdl.evaluate(model, (x.repeat(COPIES, 0), y.repeat(COPIES)), "mse", ["rmse", "r2"])
    assert sparkdl.evaluate(model, (x, y, COPIES), **options) == pytest.approx(copied, rel=1e-5)


@pytest.mark.parametrize(
    ("weight", "fault"),
    [(1.0, "'label'.*got 7\n  in row 5 "), (None, "'label'.*got 7"), (-1.0, "'label'.*got 7")],
)
def test_an_error_is_about_a_row_that_counts(weight, fault):
    table = {"features": list(X[:6]), "label": [9, 0, 9, 1, 2, 7], "w": [0, 1, 0, 1, 1, weight]}
    with pytest.raises(ValueError, match=fault):
        fit(small_model(), pa.table(table), weight="w")


def test_every_weight_0_is_refused_by_name():
    none, options = (X, Y, np.zeros(len(X))), {"weight": "weight"}
    refusal = "column 'weight': expected a weight above 0 in some {} row, got 0 in all 300"
    with pytest.raises(ValueError, match=refusal.format("training")):
        fit(standardized(), none, **options)
    with pytest.raises(ValueError, match=refusal.format("validation")):
        fit(standardized(), (X, Y, COPIES), validation=none, **options)
    with pytest.raises(ValueError, match=refusal.format("evaluation")):
        sparkdl.evaluate(standardized(), none, **options)
    with pytest.raises(ValueError, match="every weight in column 'weight' is 0"):
        fit(standardized(), (X, Y.astype(str), none[2]), **options)


def visited(data, **arguments):
    model = sparkdl.Model(first_release.Visits(), [(), (2,)], dtype="float64")
    fit(model, data, features=["city", "numbers"], **arguments)
    assert model.vocabularies == {(0, 0): ["Kyiv", "Lima", "Oslo", "Rome"]}
    assert model.class_names == ["no", "yes"]
    return model


def visited_by_copies():
    return visited(pa.table({k: list(v.repeat(VISITS["weight"], 0)) for k, v in VISITS.items()}))


def test_weightless_rows_bring_no_words_or_classes():
    model = visited(pa.table({k: list(v) for k, v in VISITS.items()}), weight="weight")
    assert_weights(model, visited_by_copies(), 1e-14)


def test_a_run_of_the_first_release_goes_on_with_its_own_rows(tmp_path):
    folder = shutil.copytree(first_release.FOLDER, tmp_path / "checkpoints")
    with pytest.raises(ValueError, match=r"another run.*training data"):
        first_release.train(2, shift=1000, checkpoint_dir=folder)
    losses = []
    for epochs in (2, 3):
        model, _ = first_release.train(
            epochs, checkpoint_dir=folder, on_step=lambda step: losses.append(step.loss)
        )
    assert losses == pytest.approx(
        [1.0694976, 1.0988667, 1.8458157, 1.5016785, 0.8298857, 0.7851024], abs=1e-6
    )
    assert model.class_names == ["maybe", "no", "yes"]


def test_on_spark(spark):
    model = visited(frame(spark, **VISITS), weight="weight", workers=2)
    assert_weights(model, visited_by_copies(), 1e-14)


@pytest.mark.parametrize(
    ("kind", "label", "invalid"),
    [
        (NeuralRegressor, "IF(w = 0, 1e30, 1000 + id * id)", "error"),
        (NeuralRegressor, "IF(w = 0, 1e30, 1000 + id * id)", "skip"),
        (NeuralClassifier, "IF(w = 0, 50, id % 2)", "error"),
        (NeuralClassifier, "string(IF(w = 0, 50, id % 2))", "skip"),
    ],
)
def test_the_estimators_count_copies(spark, kind, label, invalid):
    rows = spark.range(12, numPartitions=1).selectExpr("id", "int(id % 4 * id % 5) AS w")
    rows = rows.selectExpr("w", "IF(w = 0, 1e9, sin(id)) AS features", f"{label} AS label")
    copies = rows.selectExpr("*", "explode(array_repeat(1, w))")
    options = {"epochs": 1, "numWorkers": 1, "optimizer": sparkdl.optim.SGD(1e-4)}
    weighted = kind(weightCol="w", handleInvalid=invalid, **options).fit(rows).model
    repeated = kind(**options).fit(copies).model
    assert weighted.class_names == repeated.class_names
    np.testing.assert_allclose(weighted.predict(X[:, :1]), repeated.predict(X[:, :1]), 1e-5, 1e-6)


def test_an_estimator_refuses_every_weight_0(spark):
    rows = spark.range(5).selectExpr("array(id) AS features", "id AS label", "array(0) AS w")
    with pytest.raises(ValueError, match="column 'w': expected a weight above 0"):
        NeuralClassifier(weightCol="w").fit(rows)
