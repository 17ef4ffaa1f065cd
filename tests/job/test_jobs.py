import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pyarrow import parquet

import sparkdl
from sparkdl.job.run_directory import RunDirectory
from sparkdl.job.submit import local_options, spark_submit
from sparkdl.spark.session import job_session

ROOT = Path(__file__).parents[2]

PAIR = """
from sparkdl import nn

class Pair(nn.Module):
    def __init__(self):
        super().__init__()
        self.left, self.right = nn.Linear(1, 2), nn.Linear(2, 2)

    def forward(self, a, b):
        return self.left(a) + self.right(b)
"""


@pytest.mark.usefixtures("spark")
def test_train_then_evaluate_then_predict(job, config, tmp_path):
    job("train", config)
    run = RunDirectory(tmp_path / "run")
    records = run.records()
    assert [each["step"] for each in records if each["record"] == "step"] == list(range(1, 13))
    assert [each["step"] for each in records if each["record"] == "epoch"] == [4, 8, 12]
    assert records[-1]["val_accuracy"] == 1

    result = json.loads(job("evaluate", config))
    assert result["loss"] == pytest.approx(records[-1]["val_loss"], rel=1e-5)

    scoring = "predict", config, tmp_path / "test.parquet", tmp_path / "scored"
    job(*scoring)
    scored = parquet.read_table(tmp_path / "scored").to_pydict()
    expected = sparkdl.load(run.model).predict(np.array(scored["features"], np.float32))
    assert len(scored["label"]) == 40
    np.testing.assert_allclose(scored["prediction"], expected, atol=1e-5)
    job(*scoring[:3], tmp_path / "chances", "--probabilities")
    chances = parquet.read_table(tmp_path / "chances").to_pydict()
    assert chances["prediction"] == chances["label"]
    odds = np.exp(expected)
    np.testing.assert_allclose(chances["probability"], odds / odds.sum(1)[:, None], atol=1e-5)
    assert "pass --overwrite" in job(*scoring, fails=True)
    assert "Spark did not write it" in job(*scoring[:3], run.path, "--overwrite", fails=True)
    assert "holds the rows to score" in job(*scoring[:3], tmp_path, "--overwrite", fails=True)

    job("train", config, settings=["model.network=run/model", "output.dir=tuned"])
    assert RunDirectory(tmp_path / "tuned").records()[0]["loss"] < records[0]["loss"] / 2


@pytest.mark.usefixtures("spark")
def test_a_finished_run_is_extended_but_overwritten_only_when_asked(job, config, tmp_path):
    run = RunDirectory(tmp_path / "run")
    for epochs in 1, 2:
        job("train", config, settings=[f"training.epochs={epochs}"])
    assert [each["step"] for each in run.records()] == [1, 2, 3, 4, 4, 5, 6, 7, 8, 8]
    shutil.rmtree(run.checkpoints)
    assert "pass --overwrite" in job("train", config, fails=True)
    job("train", config, "--overwrite", settings=["training.epochs=1"])
    assert [each["step"] for each in run.records()] == [1, 2, 3, 4, 4]


@pytest.mark.usefixtures("spark")
def test_each_input_of_a_network_gets_its_own_columns(job, config, tmp_path):
    rows = "".join(f"{i % 3},{i % 2},{i % 5},{i % 2}\n" for i in range(64))
    (tmp_path / "rows.csv").write_text("a,b1,b2,label\n" + rows)
    (tmp_path / "pair.py").write_text(PAIR)
    settings = ["data.train=rows.csv", "data.validation=rows.csv", 'data.features=["a", "b*"]']
    settings += ["model.network=pair.py:Pair", "model.input_shape=[[1], [2]]", "training.epochs=20"]
    job("train", config, settings=settings)
    assert RunDirectory(tmp_path / "run").records()[-1]["val_accuracy"] == 1


@pytest.mark.usefixtures("spark")
def test_a_spreadsheets_csv_gives_the_same_model_as_a_clean_one(job, config, tmp_path):
    rows = "".join(f"{i / 8},{i % 5 - 2.5},{'groß' if i > 20 else 'klein'}\n" for i in range(40))
    saved = ("Maße\n\nX1 ,X2 ,Label\n" + rows).replace(",", ";").replace(".", ",")
    (tmp_path / "clean.csv").write_text("x1,x2,label\n" + rows, "utf-8")
    (tmp_path / "saved.csv").write_text(saved, "cp1252", newline="\r\n")
    text = config.read_text().replace('validation = "test.parquet"', "validation_fraction = 0.3")
    config.write_text(text)
    for name in "clean", "saved":
        settings = [f"data.train={name}.csv", "data.features=x*", f"output.dir={name}"]
        job("train", config, settings=settings)
    clean, other = (sparkdl.load(tmp_path / name / "model") for name in ("clean", "saved"))
    assert list(clean.class_names) == list(other.class_names) == ["groß", "klein"]
    np.testing.assert_equal(other.state_dict(), clean.state_dict())

    last = RunDirectory(tmp_path / "saved").records()[-1]
    assert 20 < last["rows"] < 36
    result = json.loads(job("evaluate", config, settings=settings))
    assert result["loss"] == pytest.approx(last["val_loss"], rel=1e-5)

    job("predict", config, tmp_path / "saved.csv", tmp_path / "scored.csv", settings=settings)
    (part,) = (tmp_path / "scored.csv").glob("part-*")
    lines = part.read_text("utf-8").splitlines()
    assert lines[0].startswith("X1,X2,Label,prediction")
    assert lines[1].startswith('"0,0","-2,5",klein,')
    assert len(lines) == 41


CODES = """
from sparkdl import nn

def network():
    return nn.Sequential(nn.Embedding(4, 3), nn.Flatten(), nn.Linear(None, 3))
"""


@pytest.mark.usefixtures("spark")
def test_codes_stay_text_in_a_file_that_is_mostly_digits(job, config, tmp_path):
    (tmp_path / "codes.py").write_text(CODES)
    (tmp_path / "old.csv").write_text("code,label\n" + "A12,a\nB7,b\n007,1\n" * 8)
    (tmp_path / "new.csv").write_text("code,label\n007,1\n007,1\nA12,a\n")
    settings = ["data.train=old.csv", "data.validation=new.csv", "data.features=code"]
    settings += ["model.network=codes.py:network", "model.input_shape=[1]", "training.epochs=20"]
    job("train", config, settings=settings)
    assert json.loads(job("evaluate", config, settings=settings))["accuracy"] == 1
    job("predict", config, tmp_path / "new.csv", tmp_path / "scored", settings=settings)
    assert parquet.read_table(tmp_path / "scored").to_pydict() == {
        "code": ["007", "007", "A12"],
        "label": ["1", "1", "a"],
        "prediction": ["1", "1", "a"],
    }


def test_a_setting_is_never_passed_over(job):
    assert "expected a CONF.toml" in job("doctor", settings=["training.workers=1"], fails=True)


@pytest.mark.usefixtures("spark")
def test_a_folder_of_images_trains(job, config, tmp_path):
    for name, level in ("dark", 10), ("light", 240):
        (tmp_path / "images" / name).mkdir(parents=True)
        for size, suffix in (4, "png"), (6, "jpg"):
            Image.new("L", (size, size), level).save(tmp_path / "images" / name / f"a.{suffix}")
    settings = ["data.train=images", "data.validation=images", "model.input_shape=[1, 28, 28]"]
    settings += [f"model.network={ROOT / 'conf' / 'nets.py'}:lenet", "model.arguments.classes=2"]
    job("train", config, settings=[*settings, "optimizer.lr=0.003", "training.epochs=20"])
    run = RunDirectory(tmp_path / "run")
    assert list(sparkdl.load(run.model).class_names) == ["dark", "light"]
    assert run.records()[-1]["val_accuracy"] == 1


def test_sparks_ui_is_told_which_job_is_running(spark):
    def description():
        return spark.sparkContext.getLocalProperty("spark.job.description")

    with job_session("sparkdl predict run"):
        assert description() == "sparkdl predict run"
    assert description() is None


def test_spark_submit_runs_the_job(config, tmp_path):
    script = [spark_submit(), *local_options(cores=2), ROOT / "jobs" / "train.py", config]
    done = subprocess.run([*script, "--set", "training.epochs=2"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert RunDirectory(tmp_path / "run").records()[-1]["step"] == 8
    assert sparkdl.load(tmp_path / "run" / "model").output_shape == (2,)

    refused = subprocess.run([*script, "--set", "training.epoch=2"], capture_output=True, text=True)
    assert refused.returncode == 2
    assert "did you mean 'epochs'?" in refused.stdout
    assert "Traceback" not in refused.stdout + refused.stderr


OWN_LOSS = """
from sparkdl import losses

@nn.register("job tests: squares")
class Squares(losses.Loss):
    def compute(self, output, target):
        return ((output - target) ** 2).sum(axis=1)

    def gradient(self, output, target):
        return 2 * (output - target)
"""


def test_the_networks_file_may_register_the_loss(spark, job, config, tmp_path):
    misspelt = job("train", config, settings=["training.loss=cross_entrophy"], fails=True)
    assert "did you mean 'cross_entropy'?" in misspelt
    file = tmp_path / "with_a_loss.py"
    file.write_text((tmp_path / "tiny.py").read_text() + OWN_LOSS)
    spark.sparkContext.addPyFile(str(file))  # as --py-files does
    own = ["model.network=with_a_loss.py:linear", 'training.loss="job tests: squares"']
    job("train", config, settings=[*own, "data.label=features"])
    assert sparkdl.load(tmp_path / "run" / "model").output_shape == (2,)


@pytest.mark.usefixtures("spark")
def test_predict_keeps_formulas_text_unless_told_not_to(job, config, tmp_path):
    (tmp_path / "rows.csv").write_text(
        "=id,x1,x2,label\n" + "-b,2,0,=yes\n@a,-2,0,-1\n-b,2,0,=yes\n" * 8
    )
    settings = ["data.train=rows.csv", "data.validation=rows.csv", "data.features=x*"]
    settings += ["data.label_as_text=true", "training.epochs=20", "training.workers=1"]
    job("train", config, settings=settings)

    def written(name, *more):
        job("predict", config, tmp_path / "rows.csv", tmp_path / name, settings=[*settings, *more])
        (part,) = (tmp_path / name).glob("part-*")
        return part.read_text().splitlines()[:3]

    lines = ["'=id,x1,x2,label,prediction", "'-b,2,0,'=yes,'=yes", "'@a,-2,0,-1,-1"]
    assert written("safe.csv") == lines
    assert written("raw.csv", "output.escape_formulas=false") == [
        line.replace("'", "") for line in lines
    ]


OWN = """
from sparkdl import nn

def network():
    return nn.Sequential({"code": nn.Linear(2, 3), "out": nn.Linear(3, 2)})

def nll(output, label):
    return -output.log_softmax(1).gather(1, label[:, None])

def small(output):
    return output.square().mean(1)
"""


@pytest.mark.usefixtures("spark")
def test_a_loss_from_a_file_groups_and_a_layers_output(job, config, tmp_path):
    (tmp_path / "own.py").write_text(OWN)
    frozen = 'optimizer.groups=[{pattern="out.*", lr_scale=0}]'
    common = ["model.network=own.py:network", frozen]
    settings = [*common, "training.loss=own.py:nll", 'training.metrics=["accuracy"]']
    job("train", config, settings=settings)
    run = RunDirectory(tmp_path / "run")
    expected = json.loads(job("evaluate", config, settings=common))
    assert json.loads(job("evaluate", config, settings=settings)) == pytest.approx(expected)
    assert "Confusion matrix" in Path(run.report).read_text()

    scoring = "predict", config, tmp_path / "test.parquet", tmp_path / "codes"
    job(*scoring, settings=[*common, "output.layer=code"])
    scored, weights = (
        parquet.read_table(tmp_path / "codes").to_pydict(),
        sparkdl.load(run.model).state_dict(),
    )
    codes = np.array(scored["features"]) @ weights["code.weight"].T + weights["code.bias"]
    np.testing.assert_allclose(scored["prediction"], codes, atol=1e-5)

    unlabelled = [*common, "training.loss=own.py:small", "data.label=[]", "output.dir=small"]
    job("train", config, settings=unlabelled)
    small = RunDirectory(tmp_path / "small")
    assert small.records()[-1]["val_loss"] < small.records()[0]["loss"]
    assert np.array_equal(sparkdl.load(small.model).state_dict()["out.bias"], weights["out.bias"])
    wrong = job("train", config, settings=["training.loss=own.py:nil"], fails=True)
    assert "training.loss: expected a function of own.py (network, nll, small)" in wrong
