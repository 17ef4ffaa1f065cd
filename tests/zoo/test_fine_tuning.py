import runpy
from pathlib import Path

import pytest

import sparkdl
from sparkdl.job.command import main
from sparkdl.job.demo import images
from sparkdl.job.run_directory import RunDirectory

EXAMPLE = Path(__file__).parents[2] / "conf" / "fine_tuning"


@pytest.mark.full
@pytest.mark.usefixtures("spark")
def test_the_example_learns_from_a_few_pictures(tmp_path):
    pictures = runpy.run_path(str(EXAMPLE / "pictures.py"))
    pictures["write"](images.digits(), tmp_path, each=6)
    settings = [f"data.train={tmp_path}/train", f"data.validation={tmp_path}/test"]
    settings += [f"output.dir={tmp_path}/run", "training.epochs=6"]
    assert main(["train", str(EXAMPLE / "resnet18.toml"), *(f"--set={x}" for x in settings)]) == 0
    run = RunDirectory(tmp_path / "run")
    assert run.records()[-1]["loss"] < run.records()[0]["loss"] * 0.8
    assert sparkdl.load(run.model).class_names == sorted(pictures["CLASSES"].split())
