"""Classifiers from scikit-learn and Keras, read and then trained from ordinary columns."""

import io

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image
from skl2onnx import to_onnx as converted
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sparkdl
from sparkdl import from_onnx, optim
from sparkdl.spark import NeuralClassificationModel
from tests.interop.runtime import assert_same, normal, run, written

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X = normal(60, 4) * 5 + 3
WORDS = np.array(["ash", "elm", "oak"])[X[:, :3].argmax(1)]
QUIET = {"progress": False, "optimizer": optim.Adam(lr=0.02)}


def perceptron(folder, kind, labels, **options):
    network = kind(hidden_layer_sizes=(6,), max_iter=20, random_state=0)
    peer = make_pipeline(StandardScaler(), network).fit(X, labels)
    (path := folder / "model.onnx").write_bytes(converted(peer, X, **options).SerializeToString())
    return from_onnx(path), peer


@pytest.mark.parametrize(
    "options",
    [{}, {"options": {"zipmap": False}}, {"target_opset": 11}],
    ids=["as a map", "as an array", "opset 11"],
)
@pytest.mark.parametrize(
    ("labels", "names"),
    [
        (WORDS, ["ash", "elm", "oak"]),
        (np.where(WORDS == "ash", "yes", "no"), ["no", "yes"]),
        (X[:, :3].argmax(1), None),
    ],
    ids=["three words", "two words", "numbers"],
)
def test_a_perceptron_trains_on_its_logits(labels, names, options, tmp_path):
    model, peer = perceptron(tmp_path, MLPClassifier, labels, **options)
    assert model.class_names == names
    assert_same(model.predict(X), expected := peer.predict_proba(X))
    assert sum(each.size for each in model.gradients().values()) == sum(
        each.size for each in peer[-1].coefs_ + peer[-1].intercepts_
    )
    model.save(tmp_path / "saved")
    model, data = sparkdl.load(tmp_path / "saved"), pa.table({"features": list(X), "label": labels})
    loss = -np.log(expected[peer.classes_ == labels[:, None]]).mean()
    assert sparkdl.evaluate(model, data)["loss"] == pytest.approx(loss, rel=1e-4)
    sparkdl.fit(model, data, epochs=60, **QUIET)
    # A softmax of a softmax cannot go below log(1 + 1 / e), which is 0.31.
    assert sparkdl.evaluate(model, data)["loss"] < 0.2
    assert_same(model.predict(X).sum(1), np.ones(len(X)))


def test_classes_that_are_other_numbers_are_names(tmp_path):
    model, _ = perceptron(tmp_path, MLPClassifier, X[:, :3].argmax(1) * 2 + 3)
    assert model.class_names == ["3", "5", "7"]


def test_a_perceptron_that_regresses(tmp_path):
    model, peer = perceptron(tmp_path, MLPRegressor, X[:, 0])
    assert_same(model.predict(X), peer.predict(X)[:, None])


def test_spark_gives_the_files_own_probabilities(spark, tmp_path):
    model, peer = perceptron(tmp_path, MLPClassifier, WORDS)
    frame = spark.createDataFrame([(row,) for row in X[:5].tolist()], ["features"])
    rows = NeuralClassificationModel(model).transform(frame).collect()
    assert_same(np.array([row.probability for row in rows]), peer.predict_proba(X[:5]))
    assert [row.prediction for row in rows] == peer.predict(X[:5]).tolist()


def test_a_sigmoid_is_not_applied_twice(tmp_path):
    body = "z = MatMul(x, w) p = Sigmoid(z) y = Identity(p)"
    model = from_onnx(written(tmp_path, f"(float[N,4] x) => (y) {{ {body} }}", w=normal(4, 2) / 9))
    p, labels = model.predict(X), np.float32(X[:, :2] > 3)
    found = sparkdl.evaluate(model, (X, labels), loss="bce_with_logits")
    assert found["loss"] == pytest.approx(-np.log(np.where(labels, p, 1 - p)).mean(), rel=1e-4)
    assert found["accuracy"] == pytest.approx(((p > 0.5) == labels).all(1).mean())
    squares = sparkdl.evaluate(model, (X, labels), loss="mse")["loss"]
    assert squares == pytest.approx(np.square(p - labels).mean(), rel=1e-4)
    with pytest.raises(ValueError, match=r'expected "bce_with_logits" .* ends in a Sigmoid'):
        sparkdl.fit(model, (X, labels.argmax(1)), **QUIET)


def _png(pixels):
    Image.fromarray(pixels.squeeze()).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


@pytest.mark.parametrize(
    ("channels", "turn"), [(3, "Transpose <perm=[0,3,1,2]> (s)"), (1, "Reshape(s, grey)")]
)
def test_channels_last_are_read_from_pictures(channels, turn, tmp_path):
    """The two ways in which tf2onnx moves the channels."""
    body = f"s = Div(x, n) t = {turn} c = Conv(t, w) y = Flatten(c)"
    arrays = {"n": np.float32(255), "grey": [-1, 1, 4, 5], "w": normal(2, channels, 4, 5)}
    path = written(tmp_path, f"(float[N,4,5,{channels}] x) => (y) {{ {body} }}", 15, **arrays)
    pixels = np.random.default_rng(0).integers(0, 256, (40, 4, 5, channels), np.uint8)
    data = pa.table({"features": list(map(_png, pixels)), "label": list(run(path, pixels)[0])})
    assert sparkdl.evaluate(from_onnx(path), data, loss="mse")["loss"] < 1e-9

    def first_loss(images):
        labels, flip = run(path, images)[0], sparkdl.Augment(flip=True)
        history = sparkdl.fit(from_onnx(path), (images, labels), loss="mse", augment=flip, **QUIET)
        return history.steps[0].loss

    # Only a flip from left to right leaves these as they are.
    assert first_loss(np.maximum(pixels, pixels[:, :, ::-1])) < 1e-9 < 0.01 < first_loss(pixels)


# As tf2onnx writes an Embedding of Keras 3, with `mask_zero`.
KERAS_IDS = """i = Cast <to=6> (x) up = Add(i, n) f = Cast <to=1> (i) low = Less(f, zero)
    high = Not(low) h = Cast <to=6> (high) a = Mul(i, h) l = Cast <to=6> (low) b = Mul(l, up)
    ids = Add(b, a) e = Gather(table, ids) pad = Equal(x, zero) real = Not(pad)
    m = Cast <to=1> (real) u = Unsqueeze(m, two) kept = Mul(e, u)
    z = ReduceSum <keepdims=0> (kept, one) y = Softmax(z)"""
OLDER_IDS = "i = Cast <to=6> (x) e = Gather(table, i) y = ReduceSum <keepdims=0> (e, one)"


@pytest.mark.parametrize("body", [KERAS_IDS, OLDER_IDS], ids=["Keras 3", "Keras 2"])
def test_ids_that_are_floats_are_read_from_numbers_and_words(body, tmp_path):
    arrays = {"n": np.int32(5), "zero": np.float32(0), "one": [1], "two": [2]}
    path = written(
        tmp_path, f"(float[N,2] x) => (y) {{ {body} }}", 15, table=normal(5, 2), **arrays
    )
    ids = np.float32([[1, 4], [3, 0]])
    assert_same(from_onnx(path).predict(ids), run(path, ids))
    for features in ids.tolist(), ids.astype(int).tolist(), [["a", "b"], ["c", "a"]]:
        model, data = from_onnx(path), pa.table({"features": features, "label": [0, 1]})
        sparkdl.fit(model, data, epochs=150, **QUIET)
        assert sparkdl.evaluate(model, data)["loss"] < 0.1


def test_floats_of_which_only_some_are_ids_keep_their_fractions(tmp_path):
    body = """a, b = Split <axis=1, num_outputs=2> (x) i = Cast <to=7> (a) e = Gather(table, i)
              y = Mul(e, b)"""
    path = written(tmp_path, f"(float[N,2] x) => (y) {{ {body} }}", table=normal(5))
    x = np.float32([[1, 0.25], [4, -2.5]])
    assert_same(from_onnx(path).predict(x), run(path, x))
