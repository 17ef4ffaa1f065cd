import pickle

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
import safetensors.numpy

import sparkdl
from sparkdl import nn
from sparkdl.model import calibration
from sparkdl.primitives.int8 import Int8MatMul

WIDTH = 128


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def mlp(dtype="float32"):
    layers = nn.Linear(WIDTH, 201), nn.ReLU(), nn.Linear(201, 130), nn.GELU(), nn.Linear(130, 3)
    return sparkdl.Model(nn.Sequential(*layers), (WIDTH,), dtype=dtype)


def int8_layers(model):
    return [x.path for x in model._state.graph.nodes if isinstance(x.primitive, Int8MatMul)]


def error(small, model, *inputs):
    exact = model.predict(*inputs)
    return np.linalg.norm(small.predict(*inputs) - exact) / np.linalg.norm(exact - exact.mean(0))


def assert_same_weights(a, b):
    np.testing.assert_equal(a.state_dict(), b.state_dict())


@pytest.fixture(scope="module")
def small():
    return sparkdl.quantize(mlp(), (normal(300, WIDTH),))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_wide_layers_become_int8_and_stay_close(dtype, isa):
    model = mlp(dtype)
    small = sparkdl.quantize(model, (normal(300, WIDTH), np.zeros(300)))
    assert (int8_layers(small), small.dtype) == (["0", "2"], dtype)
    assert 0 < error(small, model, normal(200, WIDTH, seed=1)) < 0.03
    assert_same_weights(model, mlp(dtype))
    assert small.state_dict()["0.int8.integers"].dtype == np.int8
    assert "0.weight" not in small.state_dict()


def test_the_kernel_computes_what_calibration_judges(isa):
    model, x = sparkdl.Model(nn.Linear(131, 150), (131,), dtype="float64"), normal(40, 131)
    small = sparkdl.quantize(model, (x,))
    held = {name.removeprefix("int8."): array for name, array in small.state_dict().items()}
    held["integers"] = held["integers"].transpose(1, 3, 0, 2).reshape(132, 160)[:131, :150]
    expected = calibration.product(x, calibration.Int8Weights(**held))
    np.testing.assert_allclose(small.predict(x), expected, atol=1e-12)


def test_a_row_does_not_depend_on_its_batch(isa):
    model = sparkdl.Model(nn.Sequential(nn.Linear(WIDTH, 150), nn.Tanh()), (WIDTH,))
    small, x = sparkdl.quantize(model, (normal(50, WIDTH),)), normal(70, WIDTH, seed=1)
    x[3] *= 1e6
    x[5, 7] = np.nan
    together = small.predict(x)
    np.testing.assert_array_equal(together, [small.predict(row) for row in x])
    assert np.flatnonzero(np.isnan(together).any(1)).tolist() == [5]


class Encoder(nn.Module):
    def __init__(self):
        layer = nn.TransformerEncoderLayer(WIDTH, 4, 256, activation="gelu", batch_first=True)
        self.words, self.encoder = nn.Embedding(50, WIDTH), nn.TransformerEncoder(layer, 2)

    def forward(self, ids):
        return self.encoder(self.words(ids)).mean(1)


def test_a_transformers_products_are_int8_with_their_epilogues():
    model, ids = sparkdl.Model(Encoder(), (6,)), np.random.default_rng(0).integers(50, size=(60, 6))
    small = sparkdl.quantize(model, (ids[:30],))
    assert len(int8_layers(small)) == 8
    assert error(small, model, ids[30:]) < 0.02
    ours, floats = (x._running().runner.inference([(30, 6)]).calls for x in (small, model))
    assert [str(x.target).removeprefix("int8_") for x in ours] == [str(x.target) for x in floats]


class Towers(nn.Module):
    def __init__(self):
        self.shared = nn.Linear(WIDTH, WIDTH, bias=False)
        self.base, self.change = (nn.Parameter((WIDTH, WIDTH), nn.init.normal()) for _ in range(2))

    def forward(self, a, b):
        return (self.shared(a) * self.shared(b)) @ (self.base + 2 * self.change) + self.base[0]


def test_shared_and_computed_weights_are_held_once():
    model, inputs = sparkdl.Model(Towers(), [(WIDTH,)] * 2), list(normal(2, 80, WIDTH))
    small = sparkdl.quantize(model, (inputs,))
    matrices = {name for name, array in small.state_dict().items() if array.ndim > 1}
    assert matrices == {"shared.int8.integers", "int8.integers", "base"}
    assert len(int8_layers(small)) == 3
    assert error(small, model, *inputs) < 0.03


@pytest.mark.parametrize("network", [Encoder, Towers])
def test_adapters_are_merged_first(network):
    ids = np.random.default_rng(0).integers(50, size=(60, 6))
    inputs = [ids] if network is Encoder else list(normal(2, 80, WIDTH))
    plain = sparkdl.Model(network(), [x.shape[1:] for x in inputs])
    tuned = sparkdl.lora(plain)
    ups = {k: normal(*x.shape) / 9 for k, x in tuned.state_dict().items() if "lora_B" in k}
    tuned.load_state_dict(ups, strict=False)
    small = sparkdl.quantize(tuned, (inputs,))
    assert small.state_dict().keys() == sparkdl.quantize(plain, (inputs,)).state_dict().keys()
    assert error(small, tuned, *inputs) < 0.03 < 0.2 < error(plain, tuned, *inputs)


def test_channels_of_any_offset_and_size_lose_little():
    sizes = 10 ** np.random.default_rng(0).uniform(-3, 3, WIDTH)
    model = sparkdl.Model(nn.Linear(WIDTH, WIDTH), (WIDTH,))
    model.load_state_dict({"weight": normal(WIDTH, WIDTH) / sizes}, strict=False)
    x = (normal(400, WIDTH, seed=1) + 50 * normal(WIDTH, seed=2)) * sizes
    assert 0 < error(sparkdl.quantize(model, (x[:200],)), model, x[200:]) < 0.02


def test_a_channel_that_was_quiet_in_the_sample_still_counts():
    model, x = sparkdl.Model(nn.Linear(WIDTH, WIDTH), (WIDTH,)), normal(200, WIDTH)
    quiet = x * np.resize([0, 1e-9, 1, 1, 1, 1], WIDTH)
    assert 0 < error(sparkdl.quantize(model, (quiet,)), model, x) < 0.02


def test_a_layer_that_int8_would_harm_stays_in_float():
    """The first takes small differences of large values."""
    model = sparkdl.Model(nn.Sequential(*(nn.Linear(WIDTH, WIDTH) for _ in "ab")), (WIDTH,))
    weight = normal(WIDTH, WIDTH)
    model.load_state_dict({"0.weight": weight - weight.mean(1, keepdims=True)}, strict=False)
    x = normal(200, WIDTH, seed=1) + 1000 * normal(200, 1, seed=2)
    small = sparkdl.quantize(model, (x,))
    assert int8_layers(small) == ["1"]
    assert error(small, model, x) < 0.02


def test_a_model_with_nothing_to_gain_is_copied_with_a_warning():
    model, x = sparkdl.Model(nn.Linear(20, 900), (20,)), normal(9, 20)
    with pytest.warns(UserWarning, match="left the whole model in float"):
        np.testing.assert_array_equal(sparkdl.quantize(model, (x,)).predict(x), model.predict(x))


def test_it_is_saved_as_int8_and_loads(small, tmp_path):
    small.save(tmp_path / "small")
    mlp().save(tmp_path / "float")
    (ours,), (floats,) = (list(tmp_path.glob(f"{x}/*.safetensors")) for x in ("small", "float"))
    assert ours.stat().st_size < 0.33 * floats.stat().st_size
    assert ours.read_bytes() == safetensors.numpy.save(small.state_dict())
    x = normal(9, WIDTH)
    for copy in sparkdl.load(tmp_path / "small"), pickle.loads(pickle.dumps(small)):
        copy.freeze(frozen=False)
        copy.load_state_dict(small.state_dict())
        np.testing.assert_array_equal(copy.predict(x), small.predict(x))
    assert small.extract("1").predict(x).shape == (9, 201)


def test_weights_that_could_saturate_are_refused(small):
    shape = small.state_dict()["0.int8.integers"].shape
    with pytest.raises(ValueError, match=r"0\.int8\.integers: expected weights that sparkdl"):
        small.load_state_dict({"0.int8.integers": np.full(shape, 65, np.int8)}, strict=False)
    with pytest.raises(ValueError, match="expected int8, got float64"):
        small.load_state_dict({"0.int8.integers": np.zeros(shape)}, strict=False)


def test_training_and_export_are_refused_with_the_remedy(small, tmp_path):
    x = normal(9, WIDTH)
    with pytest.raises(ValueError, match="train the float model, and then quantize it again"):
        sparkdl.fit(small, (x, np.zeros(9, int)))
    with pytest.raises(ValueError, match="train the float model"):
        small.forward(x)
    with pytest.raises(ValueError, match="train the float model"):
        sparkdl.lora(small)
    with pytest.raises(ValueError, match="got a quantized one: export the original"):
        sparkdl.to_onnx(small, tmp_path / "model.onnx")


def test_every_kind_of_local_data_gives_the_same_model(small, tmp_path):
    table = pa.table({"x.1": list(normal(300, WIDTH)), "other": range(300)})
    pq.write_table(table, tmp_path / "rows.parquet", row_group_size=70)
    for data in table, table.to_pandas(), ds.dataset(tmp_path / "rows.parquet"):
        assert_same_weights(sparkdl.quantize(mlp(), data, features="x.1"), small)
    assert_same_weights(sparkdl.quantize(mlp(), normal(300, WIDTH)), small)


def test_invalid_rows_are_left_out_of_the_sample():
    x = normal(40, WIDTH)
    table = pa.table({"features": [None, x[0] * np.nan, x[0, :5], *x]})
    assert_same_weights(sparkdl.quantize(mlp(), table), sparkdl.quantize(mlp(), (x,)))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (pa.table({"feature": [1.0]}), "no column 'features'"),
        (pa.table({"features": [[1.0, 2.0]]}), "128"),
        (pa.table({"features": [[1.0]]}).slice(0, 0), "expected rows, but it is empty"),
        ("rows.csv", "data: expected a Spark DataFrame"),
    ],
)
def test_bad_data_is_refused(data, message):
    with pytest.raises(ValueError, match=message):
        sparkdl.quantize(mlp(), data)


def test_it_is_made_from_a_dataframe_and_scores_one(spark):
    from pyspark.ml.linalg import Vectors

    model, x = mlp(), normal(300, WIDTH)
    rows = [(i, Vectors.dense(row), i % 3) for i, row in enumerate(x.tolist())]
    frame = spark.createDataFrame(rows, ["id", "features", "label"])
    small = sparkdl.quantize(model, frame)
    assert 0 < error(small, model, x) < 0.03
    scored = sparkdl.spark.score(small, frame).sort("id").collect()
    np.testing.assert_allclose([row.prediction for row in scored], small.predict(x), atol=1e-6)
    here = sparkdl.evaluate(small, (x, np.arange(300) % 3))["loss"]
    assert sparkdl.evaluate(small, frame, workers=1)["loss"] == pytest.approx(here, rel=1e-6)
    with pytest.raises(ValueError, match="expected rows, but it is empty"):
        sparkdl.quantize(model, frame.where("id < 0"))
