import runpy
from pathlib import Path

import pytest

import sparkdl
from sparkdl.job.config import load_config
from sparkdl.job.demo import images
from sparkdl.job.run_directory import RunDirectory

CONF = Path(__file__).parents[2] / "conf"
OUTPUT_SHAPES = {"autoencoder": (1, 28, 28), "segmenter": (11, 28, 28)}


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    few = {name: (x[:320], y[:320]) for name, (x, y) in images.digits().items()}
    runpy.run_path(str(CONF / "prepare_data.py"))["write"](few, folder)
    return folder


@pytest.mark.usefixtures("spark")
@pytest.mark.parametrize("example", sorted(CONF.glob("*.toml")), ids=lambda path: path.stem)
def test_each_example_learns(job, example, tables, tmp_path):
    assert load_config(example).data.train == str(CONF.parent / "data" / "train.parquet")
    settings = [f"data.train={tables}/train.parquet", f"data.validation={tables}/test.parquet"]
    settings += ["training.batch_size=16", "training.epochs=5", "training.workers=2"]
    job("train", example, settings=[*settings, f"output.dir={tmp_path}"])
    run = RunDirectory(tmp_path)
    assert run.records()[-1]["val_loss"] < run.records()[0]["loss"] / 2
    assert sparkdl.load(run.model).output_shape == OUTPUT_SHAPES.get(example.stem, (10,))
