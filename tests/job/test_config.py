import re
from pathlib import Path

import numpy as np
import pytest

import sparkdl
from sparkdl import optim
from sparkdl.job.cli.arguments import parser
from sparkdl.job.config import load_config
from sparkdl.job.network import initial_model
from sparkdl.job.run_directory import RunDirectory
from sparkdl.job.schema import known_keys

ROOT = Path(__file__).parents[2]


def test_paths_are_relative_to_the_file_and_uris_are_left_alone(config):
    loaded = load_config(config, ["data.validation=s3a://bucket/test"])
    assert loaded.data.train == str(config.parent / "train.parquet")
    assert loaded.data.validation == "s3a://bucket/test"
    assert loaded.output == str(config.parent / "run")


@pytest.mark.parametrize("uri", ["dbfs:/team/run", "hdfs:/team/run", "file:/team/run"])
def test_a_uri_with_one_slash_is_no_path(config, uri):
    keys = "output.dir", "training.checkpoint_dir", "data.train"
    loaded = load_config(config, [f"{key}={uri}" for key in keys])
    assert loaded.output == loaded.training["checkpoint_dir"] == loaded.data.train == uri
    run = RunDirectory(loaded.output)
    assert (run.path, run.model) == (None, f"{uri}/model")


@pytest.mark.parametrize(
    "command", ["demo --output {}", "init a.csv --label y --output {}", "export run {}", "pack {}"]
)
def test_an_argument_that_must_be_local_refuses_a_uri(command, capsys):
    with pytest.raises(SystemExit):
        parser().parse_args(command.format("dbfs:/team/a.onnx").split())
    assert "expected a path on this machine, got a dbfs: URI" in capsys.readouterr().err


def test_set_takes_toml_values_and_bare_text(config):
    settings = [
        "optimizer.lr=1e-2",
        "training.seed=7",
        'data.features=["a", "b"]',
        "data.label=y=1",
    ]
    loaded = load_config(config, [*settings, "training.early_stopping.patience=5"])
    assert loaded.training["optimizer"] == optim.Adam(lr=0.01)
    assert loaded.training["early_stopping"] == sparkdl.EarlyStopping(patience=5)
    assert loaded.model.seed == 7
    assert loaded.data.columns.names == ["a", "b", "y=1"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("line_end", ["\r\n", "\r"])
def test_a_file_reads_the_same_from_any_editor(config, encoding, line_end):
    expected = load_config(config, ["data.label=größe"])
    text = config.read_text().replace("[data]", '[data]\nlabel = "größe"')
    config.write_text(text, encoding, newline=line_end)
    assert load_config(config) == expected


@pytest.mark.parametrize(
    ("line", "remedy"),
    [
        ("dir = \u201cruns\u201d", "straight quotes"),
        (r'dir = "C:\Users\me"', "single quotes"),
        ("dir =\xa0'runs'", "no-break"),
        ("dir = runs/a", "put text in quotes"),
        ("lr = 0,001", "decimal point"),
        ("progress = False", "lower case"),
        ("workers = None", "remove it"),
        ("```", "code fence"),
    ],
)
def test_a_line_that_is_not_toml_is_shown_with_its_remedy(config, line, remedy):
    config.write_text(f"[output]\n{line}\n", "utf-8")
    with pytest.raises(ValueError, match=f"line 2.*{remedy}.*\n +{re.escape(line)}"):
        load_config(config)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("training.epoch=5", "unknown key 'training.epoch'; did you mean 'epochs'?"),
        ("trainnig.epochs=5", "did you mean 'training'?"),
        ("training.lr=0.1", "it belongs in [optimizer]"),
        ("training.on_step=print", "unknown key 'training.on_step'"),
        ("training.early_stopping.patiense=1", "did you mean 'patience'?"),
        ("training.early_stopping=3", "expected a table"),
        ("optimizer.weight_decy=0.1", "did you mean 'weight_decay'?"),
        ("data.csv.decimal=;", "[data.csv] decimal: expected one of '.', ','"),
        ("data.csv.encoding=klingon", "[data.csv] encoding"),
        ("data.validation=0.2", "validation_fraction"),
        ("data.validation_fraction=0.2", "keep one"),
        ("data.features=[]", "data.features: expected some text"),
        ("data.features=[['a', 3]]", "data.features: expected some text in quotes, got 3"),
        ("data.weight=' '", "data.weight: expected some text in quotes, got ' '"),
        ("data.format=parqet", "got 'parqet'; did you mean 'parquet'?"),
        ("data.format=0", "[data] format: expected one of 'parquet', "),
        ("data.csv.delimeter=;", "unknown key 'data.csv.delimeter'; did you mean 'delimiter'?"),
        ("data.label_as_text=1", "data.label_as_text: expected true or false, got 1"),
        ("data.validation_seed=true", "expected an integer from 0 to 2147483647, got True"),
        ("data.validation_fraction=nan", "expected a number above 0 and below 1, got nan"),
        ("model.arguments=3", "model.arguments: expected a table, got 3"),
        ("model.folder=a", "unknown key 'model.folder'"),
        ("training.checkpoint_dir=3", "training.checkpoint_dir: expected some text"),
        ("epochs", "--set: expected TABLE.KEY=VALUE"),
        ("data.train=trian.parquet", "did you mean 'train.parquet'?"),
        ("model.network=tiny.py:liner", "(linear, broken, forgetful), got 'liner'"),
        ("model.network=tiny.py:broken", "tiny.py, line 8: AttributeError"),
        ("model.network=tiny.py:forgetful", "or a sparkdl.nn.Module, got None"),
        ("model.network=tiny.py", 'expected "FILE.py:FUNCTION"'),
        ("model.arguments.width=3", "argument 'width'; the network takes outputs"),
        ("model.network=zoo:lenett", "did you mean 'lenet'?"),
        ("output.dir=job.toml/run", "output.dir: cannot write to"),
    ],
)
def test_a_mistake_gets_a_few_lines_before_spark_starts(job, config, setting, message, monkeypatch):
    monkeypatch.delattr("sparkdl.job.rows.job_session")
    error = job("train", config, settings=[setting], fails=True)
    assert message in error
    assert len(error.splitlines()) <= 3
    assert not (config.parent / "run").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "model.network is missing"),
        ("model.network = 'a'", "output.dir is missing"),
        ("model.netwrk = 'a'", "unknown key 'model.netwrk'; did you mean 'network'?"),
        ("epochs = 3", "unknown key 'epochs'; it belongs in [training]"),
        ("data = 'a.csv'", "data: expected a table, [data], got 'a.csv'"),
        ("model.network = 'a'\noptimizer = 'adam'", "optimizer: expected a table, [optimizer]"),
    ],
)
def test_a_missing_or_misplaced_key_is_named(config, text, message):
    config.write_text(text)
    with pytest.raises(ValueError, match=re.escape(message)):
        load_config(config)


def test_a_path_need_not_be_unicode(config):
    assert load_config(config, ["data.train=caf\udce9.csv"]).data.train.endswith("caf\udce9.csv")


def test_a_network_may_come_from_the_zoo_or_from_onnx(config):
    def model_of(*settings):
        return initial_model(load_config(config, settings).model)

    made = model_of("model.network=zoo:mlp", "model.arguments={classes = 3, hidden = [4]}")
    assert made.output_shape == (3,)
    sparkdl.to_onnx(made, config.parent / "made.onnx")
    x = np.ones((1, 2), np.float32)
    np.testing.assert_allclose(model_of("model.network=made.onnx").predict(x), made.predict(x))
    with pytest.raises(ValueError, match="dtype: expected the stored model's float32"):
        model_of("model.network=made.onnx", "model.dtype=float64")


def test_the_manual_lists_every_key():
    manual = (ROOT / "docs" / "configuration.md").read_text("utf-8")
    for table, keys in known_keys().items():
        section = manual.split(f"\n## [{table}]\n")[1].split("\n## ")[0]
        assert [key for key in keys if f"`{key}`" not in section] == []


@pytest.mark.parametrize("name", ["溜廓哀化", "熬丛皑乐", "Größe", "цена", "😀"])
def test_valid_utf8_is_never_taken_for_another_encoding(config, name):
    text = (ROOT / "conf/segmenter.toml").read_text("utf-8")
    config.write_text(text.replace('"mask"', f'"{name}"'), "utf-8")
    assert load_config(config).data.label == (name,)
