"""A new user's way from a CSV file to its predictions."""

import csv
import json
import re
import shlex
import signal
import socket
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from sparkdl.job.cli.main import main
from sparkdl.job.run_directory import RunDirectory
from tests.conftest import ROOT
from tests.files.test_kinds import written_rows

COMMAND = [sys.executable, "-m", "sparkdl.job"]


def customers(count=6000):
    random = np.random.default_rng(0)
    plan, months = random.choice(["basic", "plus", "pro"], count), random.integers(1, 60, count)
    spend = random.gamma(3, 20, count).round(2)
    risk = 2 * (plan == "basic") - months / 15 + spend / 60
    spend[::97] = np.nan
    return pd.DataFrame(
        {
            "Customer ID": np.arange(count) + 1000,
            "plan": plan,
            "city": random.choice(["Köln", "São Paulo, SP", "Oslo"], count),
            "months": months,
            "spend.eur": spend,
            "churned": np.where(risk > 0, "yes", "no"),
        }
    )


def run(line):
    done = subprocess.run([*COMMAND, *line.split()], capture_output=True, text=True, timeout=900)
    print(f"$ sparkdl {line}\n{done.stderr}{done.stdout}", flush=True)
    assert done.returncode == 0
    assert not [word for word in ("WARN", "INFO", "Traceback") if word in done.stderr + done.stdout]
    return done.stdout


def test_the_manuals_first_steps_lead_to_the_penguins_probabilities(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    page = (ROOT / "docs/first-steps.md").read_text("utf-8")
    steps = page[page.index("## Describe the data") : page.index("## Move to a cluster")]
    exec(re.search('python -c "(.*)"', steps)[1])
    printed = {}
    for line in re.findall(r"^(?:\$ )?sparkdl (.*)", steps, re.MULTILINE):
        assert main(shlex.split(line)) == 0
        printed[line.split()[0]] = capsys.readouterr().out
    assert f"{printed['init']}```" in steps
    assert json.loads(printed["evaluate"])["auc"] > 0.9
    scored = written_rows(tmp_path / "scored.csv")
    assert len(scored) == 344
    for row in scored:
        assert float(row[f"probability_{row['prediction']}"]) >= 0.5


@pytest.mark.full
@pytest.mark.parametrize("options", ["", " --master local[2]"], ids=["in process", "on Spark"])
def test_a_run_is_stopped_and_resumed_from_other_processes(tmp_path, monkeypatch, options):
    monkeypatch.chdir(tmp_path)
    rows = customers()
    rows.to_csv("customers.csv")
    rows.drop(columns="churned").head(200).to_csv("new.csv", index=False)

    assert "Left out 'Customer ID'" in run("init customers.csv --label churned" + options)
    assert "the driver" in run("check train.toml" + options)

    endless = [*COMMAND, "train", "train.toml", "--set", "training.epochs=10000", *options.split()]
    with subprocess.Popen(endless, stderr=subprocess.PIPE, text=True) as training:
        try:
            assert any(line.startswith("epoch 1/") for line in training.stderr)
            assert run("status run").startswith("running")
            assert "stopped" in run("stop run")
            training.communicate(timeout=300)
        finally:
            training.terminate()
    assert training.returncode == 0
    stopped = json.loads(run("status run --json"))

    run(f"train train.toml --set training.epochs={stopped['epoch'] + 3}{options}")
    finished = json.loads(run("status run --json"))
    assert (stopped["state"], finished["state"]) == ("stopped", "finished")
    steps = [each["step"] for each in RunDirectory("run").records() if each["record"] == "step"]
    assert steps == list(range(1, finished["steps"] + 1))
    assert ("Spark" in (tmp_path / "run" / "run.log").read_text()) == bool(options)

    run("predict train.toml new.csv scored.csv --master local[1]")
    (part,) = (tmp_path / "scored.csv").glob("part-*.csv")
    scored = [row["prediction"] for row in csv.DictReader(part.read_text("utf-8").splitlines())]
    assert np.mean(rows["churned"].head(200) == scored) > 0.9

    assert "The model is in" in run("export run/model model.onnx")


@pytest.mark.full
def test_sigterm_leaves_a_stopped_run_with_a_checkpoint(config, tmp_path):
    settings = ["--set=training.epochs=1000000", "--set=training.checkpoint_every=100000000"]
    endless = [*COMMAND, "train", config, "--master", "local[2]", *settings]
    with subprocess.Popen(endless, stderr=subprocess.PIPE, text=True) as training:
        try:
            assert any(line.startswith("epoch 2/") for line in training.stderr)
        finally:
            training.send_signal(signal.SIGTERM)
        assert "Traceback" not in training.communicate(timeout=300)[1]
    assert training.returncode == 143
    assert RunDirectory(tmp_path / "run").status()["state"] == "stopped"
    assert any((tmp_path / "run" / "checkpoints").iterdir())


@pytest.mark.full
def test_a_master_that_is_gone_gets_a_few_lines(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        master = f"spark://127.0.0.1:{deaf.getsockname()[1]}"
        doctor = [*COMMAND, "doctor", "--master", master, "--conf", "spark.ui.enabled=false"]
        done = subprocess.run(doctor, capture_output=True, text=True, timeout=600)
    print(done.stdout, done.stderr)
    assert done.returncode == 1
    assert "Java" in done.stdout
    assert "masters are unresponsive" in done.stderr
    assert len(done.stderr.splitlines()) <= 5
