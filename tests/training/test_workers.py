"""The number of workers changes nothing but rounding, and a repeated fit changes nothing."""

import numpy as np
import pytest
from sklearn import metrics as reference

import sparkdl
from sparkdl import losses, nn, optim
from sparkdl.training.workers.batches import rows_taken
from tests.training.own_layers import LogCosh, Power
from tests.training.rows import assert_weights, classified, fit, frame, small_model

X, Y = classified()
WEIGHT = np.random.default_rng(1).random(len(X))


@pytest.fixture(scope="module")
def data(spark):
    return frame(spark, features=X, label=Y, weight=WEIGHT)


@pytest.mark.parametrize("workers", [1, 2, 3])
def test_one_step_on_uneven_shards_equals_the_step_in_process(data, workers):
    here, there = small_model(), small_model()
    expected = fit(here, (X, Y), batch_size=len(X))
    history = fit(there, data, batch_size=len(X), workers=workers)
    assert [step.rows for step in history.steps] == [103]
    assert history.steps[0].loss == pytest.approx(expected.steps[0].loss, abs=1e-14)
    assert_weights(there, here, 1e-14)


def test_the_same_seed_and_workers_give_the_same_bits_on_either_transport(data):
    def trained(data, seed=0, **arguments):
        model = small_model(nn.BatchNorm1d(8), nn.Dropout(0.3))
        fit(model, data, optimizer=optim.Adam(), batch_size=16, workers=2, seed=seed, **arguments)
        return model

    first = trained(data)
    shuffled = data.repartition(5).orderBy("weight")
    assert_weights(trained(shuffled, cluster=sparkdl.Cluster(shared_memory=False)), first, 0)
    assert not np.array_equal(*(m.predict(X) for m in (first, trained(data, seed=1))))


def test_penalties_scales_and_clipping_apply_once_however_many_workers(data):
    def trained(workers):
        model = small_model(
            weight_regularizer=optim.L1L2(0.01, 0.1),
            bias_regularizer=optim.L1L2(l2=0.3),
            weight_grad_scale=0.5,
            bias_grad_scale=2.0,
        )
        loss = losses.CrossEntropyLoss([1, 2, 0.5], label_smoothing=0.1)
        clipping = {"clip_norm": 0.2, "clip_value": 0.03}
        fit(model, data, loss=loss, weight="weight", epochs=5, workers=workers, **clipping)
        return model

    assert_weights(trained(2), trained(1), 1e-13)


@pytest.mark.parametrize("workers", [1, 3])
def test_metrics_equal_scikit_learns(data, workers):
    model = small_model()
    scores = model.predict(X)
    predicted = scores.argmax(axis=1)
    names = ["accuracy", "top_2_accuracy", "precision", "recall", "f1", "confusion_matrix"]
    found = sparkdl.evaluate(model, data, metrics=names, workers=workers, batch_size=10)
    probabilities = np.exp(scores) / np.exp(scores).sum(axis=1, keepdims=True)
    macro = reference.precision_recall_fscore_support(
        Y, predicted, average="macro", zero_division=0
    )
    np.testing.assert_array_equal(
        found.pop("confusion_matrix"), reference.confusion_matrix(Y, predicted)
    )
    assert found == pytest.approx(
        {
            "loss": reference.log_loss(Y, probabilities),
            "accuracy": reference.accuracy_score(Y, predicted),
            "top_2_accuracy": reference.top_k_accuracy_score(Y, scores, k=2),
            **dict(zip(("precision", "recall", "f1"), macro, strict=False)),
        },
        abs=1e-12,
    )

    model = small_model(outputs=1)
    predicted = model.predict(X)[:, 0]
    found = sparkdl.evaluate(model, data, "mse", ["mae", "rmse", "r2"], workers=workers)
    assert found == pytest.approx(
        {
            "loss": reference.mean_squared_error(Y, predicted),
            "mae": reference.mean_absolute_error(Y, predicted),
            "rmse": reference.mean_squared_error(Y, predicted) ** 0.5,
            "r2": reference.r2_score(Y, predicted),
        },
        abs=1e-12,
    )


def test_validation_travels_in_the_same_stage_and_leaves_training_alone(spark, data):
    x, y = classified(rows=40, seed=2)
    alone, validated = small_model(), small_model()
    fit(alone, data, batch_size=32, epochs=2, workers=3)
    held_out = frame(spark, features=x, label=y)
    history = fit(validated, data, batch_size=32, epochs=2, workers=3, validation=held_out)
    assert_weights(validated, alone, 0)
    assert [step.rows for step in history.steps] == [32, 32, 32, 7] * 2
    expected = sparkdl.evaluate(validated, (x, y))
    assert history.epochs[-1].val_loss == pytest.approx(expected["loss"], abs=1e-14)
    assert history.epochs[-1].val_accuracy == expected["accuracy"]


def test_batch_norm_and_standardize_pool_the_workers_statistics(data):
    network = nn.Sequential(nn.BatchNorm1d(6, momentum=1.0), nn.Linear(6, 3))
    model = sparkdl.Model(network, (6,), dtype="float64")
    fit(model, data, workers=3)
    np.testing.assert_allclose(model.state_dict()["0.running_mean"], X.mean(axis=0), atol=1e-14)
    np.testing.assert_allclose(model.state_dict()["0.running_var"], X.var(0, ddof=1), atol=1e-14)

    model = sparkdl.Model(nn.Sequential(nn.Standardize(), nn.Linear(6, 3)), (6,), dtype="float64")
    fit(model, data, workers=3)
    fit(model, (X + 100, Y))  # once measured, they stay
    np.testing.assert_allclose(model.state_dict()["0.mean"], X.mean(axis=0), atol=1e-14)
    np.testing.assert_allclose(model.state_dict()["0.std"], X.std(axis=0), atol=1e-14)


def test_a_registered_primitive_and_loss_train_through_spark(data):
    here, there = (small_model(Power(3), outputs=6) for _ in range(2))
    arguments = {"loss": LogCosh(), "label": "features", "epochs": 5}
    fit(here, (X, X), **arguments)
    history = fit(there, data, workers=2, **arguments)
    assert history.steps[-1].loss < history.steps[0].loss
    assert_weights(there, here, 1e-13)


def test_shards_share_each_batch_exactly_and_use_each_row_once():
    random = np.random.default_rng(0)
    for _ in range(50):
        sizes = random.choice([0, 1, 3, 20, 100], random.integers(1, 7)).tolist()
        positions = range(sum(sizes) + 1)
        taken = np.array([rows_taken(sizes, position) for position in positions])
        assert taken.sum(axis=1).tolist() == list(positions)
        assert (np.diff(taken, axis=0) >= 0).all()
        assert taken[-1].tolist() == sizes
