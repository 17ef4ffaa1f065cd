import numpy as np
import pytest

import sparkdl
from sparkdl import nn
from tests.training.own_layers import BrokenOnExecutors
from tests.training.rows import assert_weights, classified, fit, frame, small_model

X, Y = classified(rows=20)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"loss": "crossentropy"}, "did you mean 'cross_entropy'"),
        ({"loss": ["mse", "mse"]}, "loss: expected one for each"),
        ({"optimizer": "adam"}, "optimizer: expected one from sparkdl.optim"),
        ({"batch_size": 0}, "batch_size: expected an integer of at least 1, got 0"),
        ({"epochs": 1.5}, "epochs: expected an integer, got 1.5"),
        ({"workers": 2}, "workers: expected 1 for data that is not a Spark DataFrame"),
        ({"seed": -1}, "seed"),
        ({"clip_norm": 0}, "clip_norm"),
        ({"clip_value": float("nan")}, "clip_value"),
        ({"metrics": ["rmse"]}, "rmse"),
        ({"handle_invalid": "keep"}, "handle_invalid"),
        ({"aggregation": "ring"}, "aggregation"),
        ({"on_step": 3}, "on_step"),
        ({"features": []}, "features"),
        ({"early_stopping": sparkdl.EarlyStopping()}, "needs validation="),
        (
            {"early_stopping": sparkdl.EarlyStopping("val_acc"), "validation": (X, Y)},
            "val_accuracy",
        ),
        ({"validation": (X[:0], Y[:0])}, "empty"),
        ({"validation": "test.parquet"}, "validation: expected a Spark DataFrame"),
    ],
)
def test_an_argument_is_refused_by_name(arguments, message):
    model = small_model()
    with pytest.raises(ValueError, match=message):
        fit(model, (X, Y), **arguments)
    assert_weights(model, small_model(), 0)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ((X, Y[:-1]), "20.*19"),
        ((X[:, :5], Y), "6.*5"),
        ((X, Y + 1), "got 3"),
        ((X,), r"expected \(features, labels\)"),
        (X, "expected a Spark DataFrame"),
    ],
)
def test_arrays_are_refused(data, message):
    with pytest.raises(ValueError, match=message):
        fit(small_model(), data)


def test_a_single_logit_needs_binary_labels_and_a_binary_loss():
    with pytest.raises(ValueError, match="bce_with_logits"):
        fit(small_model(outputs=1), (X, Y))
    with pytest.raises(ValueError, match="from 0 to 1, got -1"):
        fit(small_model(outputs=1), (X, np.sign(X[:, 0])), loss="bce_with_logits")


def test_skipped_rows_are_counted_and_left_out():
    spoiled = np.where(np.arange(20)[:, None] < 3, np.nan, X)
    model, expected = small_model(), small_model()
    with pytest.warns(UserWarning, match="3 invalid training rows"):
        assert fit(model, (spoiled, Y), handle_invalid="skip").skipped == 3
    fit(expected, (X[3:], Y[3:]))
    assert_weights(model, expected, 0)


@pytest.fixture(scope="module")
def data(spark):
    return frame(spark, features=X, label=Y)


def test_the_driver_refuses_what_it_can_before_any_job(spark, data):
    jobs = spark.sparkContext._jsc.sc().dagScheduler().numTotalJobs
    before = jobs()
    with pytest.raises(ValueError, match=r"no column 'lable'.*did you mean 'label'"):
        fit(small_model(), data, label="lable")
    with pytest.raises(ValueError, match="3 task slots, got 4"):
        fit(small_model(), data, workers=4)
    with pytest.raises(ValueError, match="validation"):
        fit(small_model(), data, validation=(X, Y))
    assert jobs() == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data.limit(0), "empty"),
        (lambda data: data.where("label > 5"), "empty"),
        (lambda data: data.selectExpr("slice(features, 1, 5) features", "label"), "6.*5"),
        (lambda data: data.selectExpr("features", "label * 17 label"), "17|34"),
    ],
    ids=["no rows", "all filtered", "wrong width", "label out of range"],
)
def test_bad_rows_are_refused_before_the_first_step(data, change, message):
    with pytest.raises(ValueError, match=message) as caught:
        fit(small_model(), change(data), workers=2, on_step=pytest.fail)
    assert len(str(caught.value).splitlines()) <= 4


def test_a_workers_exception_arrives_with_its_traceback_and_spark_goes_on(data):
    with pytest.raises(RuntimeError, match=r"(?s)own_layers\.py.*the fault that the test planted"):
        fit(small_model(BrokenOnExecutors()), data, workers=3)
    assert len(fit(small_model(), data, workers=3).steps) == 1


def test_a_model_with_nothing_to_train_is_refused():
    with pytest.raises(ValueError, match="parameters to train"):
        fit(sparkdl.Model(nn.ReLU(), (6,)), (X, Y))


@pytest.mark.parametrize(
    "change",
    [
        lambda model: model.freeze("0"),
        lambda model: model.reset(1),
        lambda model: model.load_state_dict(model.state_dict()),
        lambda model: fit(model, (X, Y)),
    ],
)
def test_a_model_cannot_be_changed_under_its_own_fit(change):
    model = small_model()
    with pytest.raises(ValueError, match="is being trained"):
        fit(model, (X, Y), on_step=lambda _: change(model))
    change(model)


def test_binary_labels_out_of_range_are_invalid_rows():
    labels = np.where(np.arange(20) == 7, -1, Y % 2)
    arguments = {"loss": "bce_with_logits", "batch_size": 2, "validation": (X, Y % 2)}
    with pytest.raises(ValueError, match="from 0 to 1, got -1"):
        fit(small_model(outputs=1), (X, labels), on_step=pytest.fail, **arguments)
    with pytest.warns(UserWarning, match="1 invalid"):
        history = fit(small_model(outputs=1), (X, labels), handle_invalid="skip", **arguments)
    assert 0 <= history.epochs[0].val_accuracy <= 1


def test_no_array_of_a_pair_is_passed_over():
    with pytest.raises(ValueError, match="'features' is named twice"):
        fit(small_model(outputs=6), (X, X + 1), loss="mse", label="features")
    with pytest.raises(ValueError, match="null"):
        fit(small_model(), (np.ma.masked_greater(X, 1), Y))


def test_a_checkpoint_with_other_frozen_weights_is_refused(tmp_path):
    network = nn.Sequential(nn.Linear(6, 4).freeze(), nn.Linear(4, 3))
    fit(sparkdl.Model(network, (6,), seed=0), (X, Y), checkpoint_dir=tmp_path)
    with pytest.raises(ValueError, match="frozen weights"):
        fit(sparkdl.Model(network, (6,), seed=1), (X, Y), checkpoint_dir=tmp_path, epochs=2)


def test_weights_that_overflow_the_dtype_are_refused():
    with pytest.raises(ValueError, match="weight: expected values that fit in float32"):
        sparkdl.Model(nn.Linear(1, 1, bias=False), (1,)).load_state_dict({"weight": [[1e300]]})
