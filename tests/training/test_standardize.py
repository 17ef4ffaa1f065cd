"""`Standardize()` on numbers that float32 cannot hold as they are, and on wide rows."""

import pickle
import tracemalloc

import numpy as np
import pyarrow as pa
import pytest

import sparkdl
from sparkdl import nn, ops, optim
from sparkdl.spark import NeuralClassifier
from tests.data.tables import sparse, sparse_vectors, vectors
from tests.interop import runtime
from tests.training.rows import assert_weights, classified, fit, frame

Z, Y = classified(200, 3)
TIMES = Z * [5, 1, 50] + [1.7e9, 0, -1.7e12]
WHOLE_BATCH = {"optimizer": optim.SGD(1.0), "batch_size": 1000, "epochs": 20}


def linear(shape=(3,), dtype="float32"):
    network = nn.Sequential(nn.Standardize(), nn.Flatten(), nn.Linear(None, 3))
    return sparkdl.Model(network, shape, dtype=dtype)


def trained(model, data=(TIMES, Y), **arguments):
    fit(model, data, **WHOLE_BATCH | arguments)
    return model


def assert_close(got, expected):
    np.testing.assert_allclose(got, expected, rtol=0, atol=1e-4)


@pytest.mark.parametrize(
    ("x", "dtype"),
    [
        (TIMES, "float32"),
        (np.rint(Z * 5 + 1.7e9).astype(np.int64), "float32"),
        (np.rint(Z * 5 + 1.7e9).astype(np.int32), "float32"),
        (Z * 1e30, "float32"),
        (Z * 1e21 + 1e30, "float32"),
        (Z * 1e200, "float64"),
        (Z * 1e-200, "float64"),
    ],
)
def test_the_origin_and_the_unit_make_no_difference(x, dtype):
    plain = (x - x[0]) / np.abs(x - x[0]).max(axis=0)
    model, expected = trained(linear(dtype=dtype), (x, Y)), trained(linear(), (plain, Y))
    assert_close(model.predict(x), expected.predict(plain))
    assert_close(model.forward(x), expected.predict(plain))
    figures = sparkdl.evaluate(model, (x, Y))
    assert figures == pytest.approx(sparkdl.evaluate(expected, (plain, Y)), abs=1e-4)
    assert figures["accuracy"] > 0.9


def test_the_centre_goes_wherever_the_model_does(tmp_path):
    model = trained(linear())
    expected, arrays = model.predict(TIMES), model.state_dict()
    assert expected.std() > 1
    assert arrays.keys() == linear().state_dict().keys()
    np.testing.assert_allclose(arrays["0.mean"], TIMES.mean(axis=0), rtol=1e-15, atol=1e-6)
    model.save(tmp_path / "model")
    loaded = linear()
    loaded.predict(TIMES)
    loaded.load_state_dict(arrays)
    model.freeze("0")
    for each in (
        model,
        loaded,
        sparkdl.load(tmp_path / "model"),
        pickle.loads(pickle.dumps(model)),
    ):
        np.testing.assert_array_equal(each.predict(TIMES), expected)

    sparkdl.to_onnx(model, path := tmp_path / "model.onnx")
    assert_close(runtime.run(path, TIMES)[0], expected)
    assert_close(sparkdl.from_onnx(path).predict(TIMES), expected)

    model.reset()
    loaded.load_state_dict(linear().state_dict())
    for each in (model, loaded):
        np.testing.assert_array_equal(each.predict(Z), linear().predict(Z))


@pytest.mark.parametrize("same_model", [False, True])
def test_a_checkpoint_resumes_to_the_bit(tmp_path, same_model):
    first, options = linear(), {"checkpoint_dir": tmp_path, "batch_size": 64}
    trained(first, **options, epochs=1)
    steps = []
    resumed = trained(first if same_model else linear(), **options, epochs=2, on_step=steps.append)
    assert steps[0].step == 5
    assert_weights(resumed, trained(linear(), batch_size=64, epochs=2), 0)
    assert resumed.state_dict()["0.std"][0] == pytest.approx(TIMES[:, 0].std())


def test_a_later_fit_keeps_the_centre():
    assert_close(
        trained(trained(linear()), validation=(TIMES, Y)).predict(TIMES),
        trained(linear(dtype="float64"), epochs=40).predict(TIMES),
    )


class Joined(nn.Module):
    def __init__(self):
        self.scale, self.head = nn.Standardize(), nn.Linear(None, 3)

    def forward(self, a, b):
        return self.head(self.scale(ops.cat([b[:, 1:], a * 2, b[:, :1]], 1)))


def test_inputs_are_followed_through_slices_and_joins():
    x = [TIMES[:, 1:2], TIMES[:, ::2]]
    model, exact = (
        trained(sparkdl.Model(Joined(), [(1,), (2,)], dtype=dtype), (x, Y))
        for dtype in ("float32", "float64")
    )
    assert_close(model.predict(*x), exact.predict(*x))


def test_a_channel_has_one_centre_at_any_size():
    def pooled(dtype):
        layers = nn.Standardize(), nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Linear(3, 3)
        return sparkdl.Model(nn.Sequential(*layers), (3, 4), dtype=dtype)

    x = TIMES[:, :, None] + np.arange(6)
    model, exact = (trained(pooled(dtype), (x[..., :4], Y)) for dtype in ("float32", "float64"))
    assert_close(model.predict(x), exact.predict(x))


@pytest.mark.parametrize("width", [8, 80])
def test_a_gap_in_a_sparse_vector_is_still_zero(width):
    x = np.zeros((len(Z), width))
    x[:, :2], x[::7, 5] = TIMES[:, :2], 1
    table = pa.table({"features": sparse_vectors(x), "label": Y})
    model, exact = (trained(linear((width,), dtype), table) for dtype in ("float32", "float64"))
    assert_close(model.predict(x), exact.predict(x))
    x[::2, 0] = 0
    table = pa.table({"features": sparse_vectors(x), "label": Y})
    assert sparkdl.evaluate(model, table) == pytest.approx(sparkdl.evaluate(exact, table), rel=1e-4)


class AlsoRaw(Joined):
    def forward(self, x):
        return self.head(self.scale(x) + x * 1e-15)


@pytest.mark.parametrize(
    "network", [AlsoRaw(), nn.Sequential(nn.Rescale(2), nn.Standardize(), nn.Linear(3, 3))]
)
def test_what_cannot_be_centred_is_told(network):
    with pytest.warns(UserWarning, match="column 'features': value 0 .* float32 blurs"):
        model = trained(sparkdl.Model(network, (3,)), epochs=1)
    assert all(array.dtype == np.float32 for array in model.state_dict().values())


def test_numbers_that_float32_holds_get_no_centre():
    x = np.column_stack([np.rint(Z[:, 0]) + 2e6, np.where(Y, 0.1 + 0.2, 0.3), Z[:, 2] + 100])
    assert trained(linear(), (x, Y)).state_dict()["0.mean"].dtype == np.float32


def test_wide_sparse_rows_are_measured_a_few_at_a_time():
    rows, width = 256, 2**17
    column = vectors(*(sparse(width, [0, 1 + row], [1.7e9 + row, 2.0]) for row in range(rows)))
    model = linear((width,))
    tracemalloc.start()
    try:
        fit(model, pa.table({"features": column, "label": np.arange(rows) % 3}), batch_size=8)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < rows * width * 4 / 2  # half of those rows as float32
    assert model.state_dict()["0.mean"][:2].tolist() == [1.7e9 + 127.5, 2 / rows]


def test_on_spark(spark):
    data = frame(spark, features=TIMES, label=Y, row=np.arange(len(Y)))
    model = trained(linear(), data, workers=2)
    expected = trained(linear(dtype="float64")).predict(TIMES)
    assert_close(model.predict(TIMES), expected)
    scored = sparkdl.spark.score(model, data).sort("row").select("prediction").collect()
    np.testing.assert_allclose([row[0] for row in scored], model.predict(TIMES), atol=1e-6)
    fitted = NeuralClassifier(epochs=60, numWorkers=1).fit(data)
    assert fitted.transform(data).where("prediction = label").count() > 0.9 * len(Y)
