"""What `init` writes trains as written."""

import io
import json
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image
from pyarrow import parquet

import sparkdl
from sparkdl.job.cli import main as cli
from sparkdl.job.cli.check import memory
from sparkdl.job.command import main as job_main
from sparkdl.job.config import load_config
from sparkdl.job.network import initial_model
from sparkdl.job.run_directory import FINDINGS, RunDirectory
from sparkdl.training.config import TrainConfig
from tests.files.test_kinds import written_rows

ROWS = 300
AWKWARD = "a \"b\".c\\ \n[output]\x7f\u2028 {0} ''' é"

X = np.random.default_rng(0).normal(size=ROWS)
SIGN = (X > 0).astype(int)
WORDS = np.array(["low", "high"])[SIGN]


def png(level):
    Image.new("RGB", (200, 100), (level, 0, 0)).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


PHOTOS = [png(200 * s) for s in SIGN]
PRICES = (8.5e5 + 1e5 * SIGN + X).round(1)


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs a command on the given columns, with no Java at hand, and returns what it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))

    def command(line, columns=None):
        if columns:
            parquet.write_table(pa.table(columns), "rows.parquet")
        with suppress(SystemExit):
            cli.main(line.split())
        return "".join(capsys.readouterr())

    return command


def test_a_table_gets_what_fit_table_gives_it(command, tmp_path):
    columns = {"id": range(ROWS), AWKWARD: WORDS, "m": [[x, 1] for x in X], "label": SIGN}
    command("init rows.parquet", columns)
    config = tmp_path / "train.toml"
    config.write_text(config.read_text("utf-8").replace("validation_fraction", "#"), "utf-8")
    assert "The model is in" in command("train train.toml")
    expected = sparkdl.fit_table(pa.table(columns), "label", progress=False)
    np.testing.assert_equal(sparkdl.load("run/model").state_dict(), expected.state_dict())

    command("predict train.toml rows.parquet with")
    scored = parquet.read_table("with")
    assert scored.equals(sparkdl.predict(expected, pa.table(columns)))
    command("predict train.toml rows.parquet without --set output.probabilities=false")
    assert parquet.read_table("without").equals(scored.drop("probability"))


def test_a_quantity_is_a_plain_number_and_the_report_says_what_tells_it(command, tmp_path):
    command("init rows.parquet", {"word": WORDS, "noise": X[::-1], "label": PRICES})
    assert "ready to train" in command("check train.toml")
    command("train train.toml --set optimizer.lr=0.01 --set training.epochs=20")
    run = RunDirectory("run")
    assert max(each.get("lr", 0) for each in run.records()) == pytest.approx(0.01, rel=0.05)
    last = run.records()[-1]
    assert (last["epoch"], last["val_rmse"] < 1e4) == (20, True)
    found = run.document(FINDINGS)
    ((_, error, guess),) = found["predictions"]["comparison"]
    assert error == pytest.approx(json.loads(command("evaluate train.toml"))["rmse"], rel=1e-3)
    assert guess == pytest.approx(5e4, rel=0.05)
    assert [name for name, _ in found["importance"]] == ["word", "noise"]
    assert "rise in loss" in (tmp_path / "run/report.html").read_text("utf-8")
    command("predict train.toml rows.parquet out.csv")
    predicted = [float(row["prediction"]) for row in written_rows(tmp_path / "out.csv")]
    np.testing.assert_allclose(predicted, PRICES, rtol=0.03)
    assert "this one has none" in command("predict train.toml rows.parquet p --probabilities")


def test_later_files_are_read_with_the_types_of_training(command, tmp_path):
    codes = np.array(["007", "10"])[SIGN]
    rows = "".join(f"{code},${x:.2f},{code}\n" for code, x in zip(codes, X, strict=True))
    (tmp_path / "rows.csv").write_text("code,probability,label\n" + rows)
    (tmp_path / "new.csv").write_text("PROBABILITY;label;Code\n;10;10\n0,5;10;10\n")
    command("init rows.csv")
    command("train train.toml")
    assert json.loads(command("evaluate train.toml new.csv"))["accuracy"] == 1
    assert "warning" not in command("predict train.toml new.csv out.csv")
    scored = [list(row.values())[:4] for row in written_rows(tmp_path / "out.csv")]
    assert scored == [["", "10", "10", "10"], ["0,5", "10", "10", "10"]]
    assert "'PROBABILITY' and 'probability'" in command("predict train.toml new.csv out.parquet")


@pytest.mark.parametrize("label", [WORDS, PRICES], ids=["classes", "quantity"])
def test_the_network_for_images_learns(command, tmp_path, label):
    command("init rows.parquet", columns := {"x": X, "photo": PHOTOS, "label": label})
    config = load_config(tmp_path / "train.toml")
    model, table = initial_model(config.model), pa.table(columns)
    training = config.training | {"progress": False, "epochs": 4}
    last = sparkdl.fit(model, table, features="photo", validation=table, **training).epochs[-1]
    assert last["val_accuracy"] > 0.9 if label is WORDS else last["val_rmse"] < 1e4


def test_many_columns_keep_their_order(command, tmp_path):
    names = [f"pixel {i}" for i in range(100, 0, -1)]
    command("init rows.parquet", dict.fromkeys(names, X) | {"label": WORDS})
    assert load_config(tmp_path / "train.toml").data.columns.features == names


@pytest.mark.parametrize(
    ("label", "options", "said"),
    [
        (np.arange(ROWS) % 3, "", "is one of 3 classes"),
        (np.arange(ROWS) % 3 / 2, "", "is a quantity"),
        (np.arange(ROWS) % 50, "", "is a quantity"),
        (np.arange(ROWS) % 50, "--task classification", "is one of 50 classes"),
        (np.arange(ROWS) % 3, "--task regression", "is a quantity"),
        (["a"] * ROWS, "", "the same in every row"),
        (X.astype(str), "", "classes that recur"),
        (pa.nulls(ROWS, pa.string()), "", "rows with a value"),
        ([[1, 2]] * ROWS, "", "has several quantities, in 'label'"),
        ([b"1"] * ROWS, "", "numbers or text, one to a row"),
        ([{"0": "a", "1": "b"}] * ROWS, "", 'write JSON with orient="records"'),
        (WORDS, "--exclude x", "got none\n  'one': it is the same"),
        (WORDS, "--exclude y", "--exclude: expected one of the columns"),
    ],
)
def test_a_label_is_a_class_or_a_quantity_or_refused(command, label, options, said):
    columns = {"x": X, "one": [1] * ROWS, "label": label}
    assert said in command(f"init rows.parquet {options}", columns)


def test_no_category_is_held_out_whole(command, tmp_path):
    command("init rows.parquet", {"town": [f"t{i % 30}" for i in range(ROWS)], "label": WORDS})
    assert load_config(tmp_path / "train.toml").data.validation_fraction is None


def test_a_row_that_is_too_long_is_named_and_then_skipped(command, tmp_path):
    rows = "".join(f"{x},{word}\n" for x, word in zip(X, WORDS, strict=True))
    (tmp_path / "rows.csv").write_text(f"x,label\n{rows}1,5,low\n")
    assert "The row starts '1,5,low'" in command("init rows.csv")
    assert "The model is in" in command("train train.toml")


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
    assert "Dates: 'Tag'\nWith gaps, which the network learns from: 'Größe'" in said
    config = tmp_path / "job" / "train.toml"
    assert load_config(config).data.columns.features == ["Größe", "Art", "Tag"]
    assert "train.toml exists" in job("init", "rows.csv", "--output", "job", fails=True)

    assert "data.train: 300 rows" in job("check", config)
    assert not (tmp_path / "job" / "run").exists()
    job("train", config, settings=["training.epochs=10"])
    assert json.loads(job("evaluate", config))["accuracy"] == 1
    assert list(sparkdl.load(tmp_path / "job" / "run" / "model").class_names) == ["5", "6"]
    job("predict", config, "rows.csv", "out.csv")
    scored = written_rows(tmp_path / "out.csv")
    assert [row["prediction"] for row in scored] == [row["Note"] for row in scored]
    assert list(scored[7])[-3:] == ["prediction", "probability_5", "probability_6"]


@pytest.mark.usefixtures("spark")
def test_init_sees_images_lists_and_a_quantity(job, tmp_path):
    columns = {"photo": PHOTOS, "ragged": [[1.0] * (1 + s) for s in SIGN], "blob": [b"?"] * ROWS}
    parquet.write_table(pa.table({**columns, "label": 100 + X}), tmp_path / "rows.parquet")
    said = job("init", tmp_path / "rows.parquet", "--output", tmp_path)
    assert "'label' is a quantity" in said
    assert "Images: 'photo'\nLeft out 'ragged': the network takes the images alone" in said
    config = load_config(tmp_path / "train.toml")
    assert config.model.input_shape == [3, 32, 64]
    assert "ready to train" in job("check", tmp_path / "train.toml")


@pytest.mark.usefixtures("spark")
def test_only_whole_numbers_are_identifiers(job, tmp_path):
    lines = [f"{i % 3},{x},{i % 4 / 4},{i % 2}" for i, x in enumerate(X)]
    (tmp_path / "rows.csv").write_text("\n".join(["shop id,price_index,uv index,label", *lines]))
    said = job("init", tmp_path / "rows.csv", "--output", tmp_path)
    assert "Categories: 'shop id'\nNumbers: 'price_index', 'uv index'" in said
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


def test_a_saved_model_of_a_table_is_trained_further_on_new_categories(command, tmp_path):
    command("init rows.parquet", {"word": WORDS, "label": PRICES})
    command("train train.toml")
    settings = "--set model.network=run/model --set model.arguments={} --set output.dir=later"
    newer = {"word": np.array(["low", "tall"])[SIGN], "x": X, "label": PRICES}
    parquet.write_table(pa.table(newer), "rows.parquet")
    settings += " --set optimizer.name=adam --set optimizer.lr=0.01 --set training.epochs=30"
    assert job_main(f"train train.toml {settings}".split(), in_process=True) == 0
    scored = sparkdl.predict(sparkdl.load("later/model"), pa.table(newer))
    np.testing.assert_allclose(scored["prediction"], PRICES, rtol=0.03)


@pytest.mark.parametrize(
    ("labels", "options", "classes"),
    [
        ({"a": SIGN, "b": (X > 1) * 1}, "", ["a", "b"]),
        ({"a": WORDS, "b": np.array([*"pqr"])[(X > 0) * 1 + (X > 1)]}, "", ["a=high", "b=r"]),
        ({"a": [[word, "any"] for word in WORDS]}, "--task classification", ["any", "low"]),
    ],
    ids=["marks", "classes", "a list of text"],
)
def test_several_labels_go_from_init_to_predictions(command, tmp_path, labels, options, classes):
    flags = " ".join(f"--label {name}" for name in labels)
    assert "has several classes" in command(
        f"init rows.parquet {flags} {options}", {"x": X} | labels
    )
    command("train train.toml --set training.epochs=8")
    command("predict train.toml rows.parquet out.csv")
    scored, rows = written_rows(tmp_path / "out.csv"), pa.table(labels).to_pylist()
    assert {f"probability_{each}" for each in classes} <= scored[0].keys()
    expected = [sorted(np.ravel([*row.values()]).tolist()) for row in rows]
    found = [sorted(json.loads(row["prediction"])) for row in scored]
    assert np.mean([a == b for a, b in zip(found, expected, strict=True)]) > 0.85


def test_a_job_logs_its_figures_and_its_model_to_mlflow(command, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "mlruns").as_uri())
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    mlflow = pytest.importorskip("mlflow")
    command("init rows.parquet", columns := {"x": X, "label": WORDS})
    command("train train.toml --set training.epochs=2 --set output.mlflow=trials")
    client = mlflow.MlflowClient()
    (run,) = client.search_runs([client.get_experiment_by_name("trials").experiment_id])
    assert (run.info.status, run.data.params["training.epochs"]) == ("FINISHED", "2")
    assert run.data.metrics["validation/accuracy"] > 0.8
    frame = pa.table(columns).to_pandas()
    found = mlflow.pyfunc.load_model(f"runs:/{run.info.run_id}/model").predict(frame)
    expected = sparkdl.predict(sparkdl.load("run/model"), frame)
    np.testing.assert_array_equal(np.stack(found.probability), np.stack(expected.probability))
