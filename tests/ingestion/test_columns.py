"""Every kind of column, on real Spark, against the same numbers in NumPy."""

import io

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image
from pyarrow import feather
from pyspark.ml.linalg import Vectors

import sparkdl
from sparkdl import nn
from sparkdl.spark import NeuralClassifier, score, sources
from tests.ingestion.fits import assert_same_weights, assert_trains_like, linear, train
from tests.ml.test_scoring import assert_close, column

IDS = np.arange(12)
TYPES = ["tinyint", "smallint", "int", "bigint", "float", "double", "decimal(38, 18)"]


def test_every_type_joins_into_one_input_under_any_name(spark):
    columns = {f"CAST(id AS {kind})": IDS for kind in TYPES} | {
        "id % 2 = 1": IDS % 2,
        "array(id, -id)": np.stack([IDS, -IDS], 1),
        "array(array(id > 3), array(id > 5))": np.stack([IDS > 3, IDS > 5], 1),
        "array(CAST(id / 4 AS decimal(5, 2)))": IDS / 4,
    }
    names = ["a.b", "a b", "名前", "x", "X", "`", "${a}", "*", "rank", "part", "_0"]
    frame = spark.range(12).selectExpr("id", "id % 3", "timestamp_micros(id)", *columns)
    frame = frame.toDF("id", "y.true", "unused", *names)
    x = np.column_stack(list(columns.values())).astype(float)
    assert_trains_like((x, IDS % 3), frame, features=names, label="y.true", workers=2)
    model = linear(x.shape[1])
    assert_close(column(score(model, frame, names)), model.predict(x))


def test_arrows_own_types_train_from_a_file(spark, tmp_path):
    """The file has two chunks, and the first is long enough to be read in slices."""
    ids = np.arange(4200) % 101
    pairs = np.stack([ids, 100 - ids], 1)
    fixed = pa.FixedSizeListArray.from_arrays(pairs.ravel(), 2)
    columns = {kind: ids.astype(kind) for kind in ("u1", "u2", "u4", "u8", "f2")} | {
        "dictionary": pa.array(ids).dictionary_encode(),
        "fixed": fixed,
        "large": pa.array(pairs.tolist(), pa.large_list(pa.int8())),
        "tensor": pa.FixedShapeTensorArray.from_numpy_ndarray(pairs),
    }
    path = tmp_path / "rows.arrow"
    feather.write_feather(pa.table(columns | {"label": ids % 3}), path, chunksize=4150)
    frame, _ = sources.read(
        spark, sources.SourceSpec(str(path), sources.ColumnSpec((tuple(columns),)))
    )
    x = np.column_stack([ids] * 6 + [pairs] * 3)
    model, expected = linear(12), linear(12)
    train(model, frame, features=list(columns), batch_size=len(ids), epochs=1, workers=2)
    train(expected, (x, ids % 3), batch_size=len(ids), epochs=1)
    assert_same_weights(model, expected)


def test_statistics_come_from_the_training_rows_and_travel_with_the_model(spark, tmp_path):
    frame = spark.range(12).selectExpr("id", "array(id * id, 5) AS features", "id % 2 AS label")
    model = sparkdl.Model(nn.Sequential(nn.Standardize(), nn.Linear(2, 2)), (2,), dtype="float64")
    train(model, frame.where("id < 9"), validation=frame, workers=2)
    model.save(tmp_path / "model")
    seen, state = IDS[:9] ** 2, model.state_dict()
    x = np.stack([(IDS**2 - seen.mean()) / seen.std(), 0 * IDS], 1)
    scored = score(sparkdl.load(tmp_path / "model"), frame)
    assert_close(column(scored), x @ state["1.weight"].T + state["1.bias"])


@pytest.mark.parametrize("trained", ["double", "decimal(38, 18)"])
def test_a_category_is_the_same_in_any_type_of_number(spark, trained):
    def typed(kind):
        number = f"CAST(id % 3 * 10000000 AS {kind}) AS features"
        return spark.range(12).selectExpr("id", number, "id % 2 AS label")

    model = sparkdl.Model(nn.EmbeddingBag(4, 2, categorical=True), (1,))
    train(model, typed(trained))
    for kind in "double", "bigint", "decimal(38, 18)":
        assert_close(column(score(model, typed(kind))), model.predict(IDS[:, None] % 3 + 1))


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("double(9007199254740993)", r"below 2\*\*53.*as integers or text"),
        ("timestamp_micros(id)", "got type timestamp"),
    ],
)
def test_a_category_that_could_not_be_matched_is_refused(spark, value, message):
    frame = spark.range(2).selectExpr(f"{value} AS features", "id AS label")
    with pytest.raises(ValueError, match=message):
        train(sparkdl.Model(nn.EmbeddingBag(4, 2, categorical=True), (1,)), frame, workers=1)


@pytest.mark.parametrize(
    "sparse", [IDS < 0, IDS >= 0, IDS % 2 == 0], ids=["dense", "sparse", "mix"]
)
def test_vectors_give_the_same_weights_however_they_are_stored(spark, sparse):
    x = np.eye(12, 40) * (IDS % 4)[:, None]  # every fourth row is all zeros
    vectors = [
        Vectors.sparse(40, {j: row[j] for j in np.flatnonzero(row)}) if thin else Vectors.dense(row)
        for row, thin in zip(x, sparse, strict=True)
    ]
    frame = spark.createDataFrame(
        [(v, i % 3) for i, v in enumerate(vectors)], ["features", "label"]
    )
    assert_trains_like((x, IDS % 3), frame, workers=2)


def test_text_labels_become_classes(spark):
    frame = spark.range(12).selectExpr("id AS features", "array('=a', 'b', 'ç')[id % 3] AS label")
    model, expected = linear(1), linear(1)
    train(model, frame)
    train(expected, (IDS[:, None], IDS % 3))
    assert_same_weights(model, expected)
    assert model.class_names == ["=a", "b", "ç"]


def test_categories_and_sequences_score_as_they_train(spark):
    frame = spark.range(12).selectExpr(
        "id", "array_repeat(string(id % 2), int(id % 3) + 1) AS features", "id % 2 AS label"
    )
    model = sparkdl.Model(nn.EmbeddingBag(4, 2, padding_idx=0), (3,))
    train(model, frame)
    ids = (np.arange(3) <= IDS[:, None] % 3) * (IDS[:, None] % 2 + 1)
    assert_close(column(score(model, frame)), model.predict(ids))


def image_model():
    return sparkdl.Model(
        nn.Sequential(nn.Rescale(1 / 255), nn.Flatten(), nn.Linear(48, 2)), (3, 4, 4)
    )


@pytest.mark.parametrize(("source", "name"), [("binaryFile", "content"), ("image", "image")])
def test_images_of_mixed_kinds_and_sizes_arrive_as_rgb(spark, tmp_path, source, name):
    Image.new("RGB", (4, 4), (200, 100, 0)).save(tmp_path / "0.png")
    Image.new("RGBA", (9, 5), (0, 50, 250, 255)).save(tmp_path / "1.png")
    Image.new("L", (8, 8), 255).save(tmp_path / "2.jpg")
    colours = np.array([(200, 100, 0), (0, 50, 250), (255, 255, 255)])
    x = np.broadcast_to(colours[:, :, None, None], (3, 3, 4, 4))
    number = r"int(regexp_extract(input_file_name(), '(\\d)\\.\\w+$'))"
    frame = spark.read.format(source).load(str(tmp_path))
    frame = frame.selectExpr(name, f"{number} AS id", f"{number} % 2 AS label")
    model, expected = image_model(), image_model()
    assert_close(column(score(model, frame, name)), model.predict(x))
    train(model, frame, features=name)
    train(expected, (x, np.arange(3) % 2))
    assert_same_weights(model, expected, rtol=1e-3)


@pytest.mark.full
def test_augmentation_is_seeded_and_only_in_training(spark):
    frame = spark.range(12).selectExpr("sequence(id, id + 47) AS features", "id % 2 AS label")
    plain, first, second = (image_model() for _ in range(3))
    train(plain, frame, workers=2)
    for model in first, second:
        augment = sparkdl.Augment(flip=True, pad=1)
        history = train(model, frame, augment=augment, validation=frame, workers=2)
    assert_same_weights(first, second, rtol=0)
    assert not np.allclose(first.state_dict()["2.weight"], plain.state_dict()["2.weight"])
    images = (IDS[:, None] + np.arange(48)).reshape(-1, 3, 4, 4)
    assert_close(history.epochs[-1].val_loss, sparkdl.evaluate(first, (images, IDS % 2))["loss"])


def test_an_estimator_takes_an_images_shape_from_the_data(spark):
    Image.new("RGB", (5, 3)).save(file := io.BytesIO(), "png")
    frame = spark.createDataFrame([(file.getvalue(), 1)], "features binary, label int")
    assert NeuralClassifier(epochs=1).fit(frame).model.input_shape == (3, 3, 5)
