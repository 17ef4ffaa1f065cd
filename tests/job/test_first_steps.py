"""A new user's way from their own CSV file to an ONNX file, each step in a process of its own."""

import csv
import json
import signal
import socket
import subprocess
import sys

import numpy as np
import onnxruntime
import pandas as pd
import pytest

import sparkdl
from sparkdl.job.run_directory import RunDirectory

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


@pytest.mark.full
def test_from_a_csv_file_to_predictions_and_onnx(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = customers()
    rows.to_csv("customers.csv")
    rows.drop(columns="churned").head(200).to_csv("new.csv", index=False)

    assert "Left out 'Customer ID'" in run("init customers.csv --label churned")
    assert "the driver" in run("check train.toml")

    endless = [*COMMAND, "train", "train.toml", "--set", "training.epochs=10000"]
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

    run(f"train train.toml --set training.epochs={stopped['epoch'] + 3}")
    finished = json.loads(run("status run --json"))
    assert (stopped["state"], finished["state"]) == ("stopped", "finished")
    steps = [each["step"] for each in RunDirectory("run").records() if each["record"] == "step"]
    assert steps == list(range(1, finished["steps"] + 1))
    assert "Spark" in (tmp_path / "run" / "run.log").read_text()

    run("predict train.toml new.csv scored.csv --master local[1]")
    (part,) = (tmp_path / "scored.csv").glob("part-*.csv")
    scored = [row["prediction"] for row in csv.DictReader(part.read_text("utf-8").splitlines())]
    assert np.mean(rows["churned"].head(200) == scored) > 0.9

    run("export run/model model.onnx")
    session = onnxruntime.InferenceSession("model.onnx")
    inputs = np.array([[1, 2]]), np.array([[12, 80]], np.float32)
    names = [each.name for each in session.get_inputs()]
    (exported,) = session.run(None, dict(zip(names, inputs, strict=True)))
    np.testing.assert_allclose(exported, sparkdl.load("run/model").predict(*inputs), atol=1e-4)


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
