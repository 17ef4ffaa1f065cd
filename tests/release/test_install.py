import json
import os
import subprocess
import venv
from pathlib import Path

import pytest

from tests.job.runs import scalars

ROOT = Path(__file__).parents[2]


@pytest.mark.full
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_package_runs_the_demo_with_no_checkout(tmp_path, source):
    environment = {name: value for name, value in os.environ.items() if "PYTHON" not in name}

    def run(program, *arguments):
        command = [tmp_path / "venv/bin" / program, *arguments]
        return subprocess.check_output(command, cwd=tmp_path, env=environment)

    venv.create(tmp_path / "venv", with_pip=True)
    if source == "wheel":
        run("pip", "wheel", "--no-deps", ROOT)
        run("pip", "install", *tmp_path.glob("*.whl"))
    else:
        run("pip", "install", f"git+{ROOT.as_uri()}")
    run("sparkdl", "demo", "--output", "run")

    assert json.loads(run("sparkdl", "status", "run", "--json"))["state"] == "finished"
    losses = [loss for _, loss in scalars(tmp_path / "run/tensorboard")["train/loss"]]
    assert losses[-1] < losses[0] / 2
    assert "Confusion matrix" in (tmp_path / "run/report.html").read_text("utf-8")
    assert list(tmp_path.glob("venv/lib/*/site-packages/sparkdl/py.typed"))
