"""What `init` writes trains as written."""

import io
import json

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image
from pyarrow import parquet

import sparkdl
from sparkdl.job.cli.check import memory
from sparkdl.job.cli.init import files
from sparkdl.job.cli.init.proposal import propose
from sparkdl.job.config import load_config
from sparkdl.job.network import initial_model
from sparkdl.spark.profile import Profile, Split
from sparkdl.spark.sources import SourceSpec
from sparkdl.training.config import TrainConfig

ROWS = 300
AWKWARD = "a \"b\".c\\ \n[output]\x7f\u2028 {0} ''' é"

X = np.random.default_rng(0).normal(size=ROWS)
SIGN = (X > 0).astype(int)
WORDS = np.array(["low", "high"])[SIGN]


def png(level):
    Image.new("RGB", (200, 100), (level, 0, 0)).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


NUMBER = Profile("x", "number", "double"), X
CATEGORY = Profile(AWKWARD, "text", "string", distinct=2), WORDS
CODE = Profile("shop_id", "number", "bigint", distinct=2), SIGN * 70 + 5
MATRIX = Profile("m", "array", "array", shape=(2, 3)), [[[x] * 3] * 2 for x in X]
IMAGE = Profile("photo", "image", "binary", shape=(3, 100, 200)), [png(200 * s) for s in SIGN]
CLASS = Profile("y", "text", "string", distinct=2), WORDS
PRICE = Profile("y", "number", "double", distinct=ROWS, mean=9e5, deviation=5e4), 8.5e5 + 1e5 * SIGN


def written(folder, label, others):
    chosen = propose(ROWS, label, others, None)
    (folder / "network.py").write_text(files.network(chosen), "utf-8")
    text = files.config(chosen, Split(240, 60, False), "rows.parquet", SourceSpec("rows.parquet"))
    (folder / "train.toml").write_text(text, "utf-8")
    return load_config(folder / "train.toml")


@pytest.mark.parametrize(
    "columns",
    [
        [NUMBER, CLASS],
        [CATEGORY, PRICE],
        [CATEGORY, CODE, NUMBER, MATRIX, CLASS],
        [MATRIX, CLASS],
        [NUMBER, IMAGE, CLASS],
    ],
    ids=["numbers", "categories", "mixed", "matrix", "images"],
)
def test_each_kind_of_network_learns(tmp_path, columns):
    *others, label = (profile for profile, _ in columns)
    config = written(tmp_path, label, others)
    model, groups = initial_model(config.model), config.data.columns.inputs
    table = pa.table({profile.name: values for profile, values in columns})
    features = groups if isinstance(model.input_shape, list) else config.data.columns.features
    training = config.training | {"progress": False} | ({"epochs": 4} if IMAGE[0] in others else {})
    history = sparkdl.fit(model, table, features=features, label="y", validation=table, **training)
    last = history.epochs[-1]
    assert last["val_accuracy"] > 0.9 if label.kind == "text" else last["val_rmse"] < 1e4


def test_many_columns_keep_their_order(tmp_path):
    names = [f"pixel {i}" for i in range(784, 0, -1)]
    config = written(tmp_path, CLASS[0], [Profile(name, "number", "int") for name in names])
    assert config.data.columns.features == names


@pytest.mark.parametrize(
    ("distinct", "whole", "task", "classes"),
    [
        (3, True, None, 3),
        (3, False, None, 0),
        (50, True, None, 0),
        (50, True, "classification", 50),
        (3, True, "regression", 0),
    ],
)
def test_a_numeric_label_is_a_class_or_a_quantity(distinct, whole, task, classes):
    label = Profile("y", "number", "double", distinct=distinct, whole=whole)
    assert propose(ROWS, label, [NUMBER[0]], task).classes == classes


@pytest.mark.parametrize(
    ("label", "others", "message"),
    [
        (Profile("y", "text", "string", distinct=1), [NUMBER[0]], "the same in every row"),
        (Profile("y", "text", "string", distinct=ROWS), [NUMBER[0]], "classes that recur"),
        (Profile("y", "text", "string", ROWS, 0), [NUMBER[0]], "rows with a value"),
        (MATRIX[0], [NUMBER[0]], "numbers or text, one to a row"),
        (CLASS[0], [Profile("day", "other", "date")], "got none\n  'day': it holds 'date'"),
    ],
)
def test_rows_that_cannot_teach_are_refused(label, others, message):
    with pytest.raises(ValueError, match=message):
        propose(ROWS, label, others, None)


def test_the_memory_estimate_counts_weights_optimizer_and_rows(config):
    settings = ["model.input_shape=[1023]", "model.arguments.outputs=1024"]
    loaded = load_config(config, settings)
    model = initial_model(loaded.model)
    text = memory(TrainConfig.of(model, True, **loaded.training), model, count=2**16, workers=2)
    assert "rows 128.1 MiB, weights and gradient 8.0 MiB" in text
    assert "36.0 MiB (weights and gradients 16.0 MiB, optimizer 8.0 MiB" in text


@pytest.mark.usefixtures("spark")
def test_a_spreadsheet_goes_through_init_check_and_train(job, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lines = ["Umsätze", "", "Nr ID;Größe;Art;Notiz;Geheim;Note;Tag;Land;Kunden-Nr."]
    for i, (x, word, sign) in enumerate(zip(X, WORDS, SIGN, strict=True)):
        size = "" if i == 7 else f"{x:.2f}".replace(".", ",")
        lines.append(f"{i};{size};{word};;{sign};{5 + sign};{i % 9 + 1}.05.2024;DE;{i}")
    (tmp_path / "rows.csv").write_text("\r\n".join(lines), "utf-8-sig")

    assert "--label: expected one of the columns 'Nr ID'" in job("init", "rows.csv", fails=True)
    said = job("init", "rows.csv", "--label", "note", "--exclude", "geheim", "--output", "job")
    assert "Left out 'Nr ID'" in said
    assert "'Tag': it holds 'dates'\nLeft out 'Land': it has only one value" in said
    assert "skipped: 1 in 'Größe'" in said
    config = tmp_path / "job" / "train.toml"
    assert load_config(config).data.columns.inputs == (("Art",), ("Größe",))
    assert "train.toml exists" in job("init", "rows.csv", "--output", "job", fails=True)

    assert "data.train: 300 rows" in job("check", config)
    assert not (tmp_path / "job" / "run").exists()
    job("train", config, settings=["training.epochs=3"])
    assert json.loads(job("evaluate", config))["accuracy"] == 1
    assert list(sparkdl.load(tmp_path / "job" / "run" / "model").class_names) == ["5", "6"]


@pytest.mark.usefixtures("spark")
def test_init_sees_images_lists_and_a_quantity(job, tmp_path):
    columns = {"photo": IMAGE[1], "ragged": [[1.0] * (1 + s) for s in SIGN], "blob": [b"?"] * ROWS}
    parquet.write_table(pa.table({**columns, "label": 100 + X}), tmp_path / "rows.parquet")
    said = job("init", tmp_path / "rows.parquet", "--output", tmp_path)
    assert "'label' is a quantity" in said
    assert "'ragged': it holds 'lists of several lengths'" in said
    assert "'blob': it holds 'binary'" in said
    config = load_config(tmp_path / "train.toml")
    assert config.model.input_shape == [3, 32, 64]
    assert "ready to train" in job("check", tmp_path / "train.toml")


@pytest.mark.usefixtures("spark")
def test_only_whole_numbers_are_identifiers(job, tmp_path):
    lines = [f"{i % 3},{x},{i % 4 / 4},{i % 2}" for i, x in enumerate(X)]
    (tmp_path / "rows.csv").write_text("\n".join(["shop no,price_index,uv index,label", *lines]))
    said = job("init", tmp_path / "rows.csv", "--output", tmp_path)
    assert "Categories: 'shop no'\nNumbers: 'price_index', 'uv index'" in said
    assert "ready to train" in job("check", tmp_path / "train.toml")


@pytest.mark.usefixtures("spark")
def test_init_names_its_own_flags_and_leaves_the_users_words_alone(job, tmp_path):
    (rows := tmp_path / "set data.csv").write_text("a;label\n1,234;0\n2,345;1\n")
    assert f"{rows}: --label: expected one" in job("init", rows, "--label", "b", fails=True)
    assert "'1,234'; --set data.csv.decimal to" in job("init", rows, fails=True)


@pytest.mark.usefixtures("spark")
def test_check_names_a_row_that_training_would_refuse(job, config):
    rows = pa.table({"features": [[0.5, 1.5]] * 2, "label": [1, 2]})
    parquet.write_table(rows, config.with_name("test.parquet"))
    assert "expected a class from 0 to 1, got 2" in job("check", config, fails=True)


@pytest.mark.usefixtures("spark")
def test_doctor_hears_from_the_executors(job):
    said = job("doctor")
    assert "(3 of 3 tasks)" in said
    assert "executors reach the driver at 127.0.0.1" in said
