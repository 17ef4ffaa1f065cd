"""The jobs with a PyTorch module and loss, and the example through spark-submit."""

import json
import re
import runpy
import subprocess
import sys

import numpy as np
import pytest
import torch
from pyarrow import parquet

import sparkdl
from sparkdl.job.command import main
from sparkdl.job.config import load_config
from sparkdl.job.demo import images
from sparkdl.job.network import initial_model
from sparkdl.job.submit import local_options, spark_submit
from sparkdl.job.user_code import import_file, training_arguments
from tests.conftest import ROOT
from tests.job.conftest import config, job

__all__ = ["config", "job"]

OWN = """
import torch
from torch import nn
import sparkdl

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.city, self.linear = nn.Embedding(4, 2), nn.Linear(2, 2)

    def forward(self, x, city):
        return (self.linear(x) + self.city(city),)

def imported(outputs):
    return sparkdl.from_torch(nn.Linear(2, outputs), torch.zeros(1, 2))

@sparkdl.losses.from_torch
def doubled(output, label):
    return 2 * nn.functional.cross_entropy(output.clamp(max=torch.inf), label.long())

smoothed = nn.CrossEntropyLoss(label_smoothing=0.5)

class Squares(nn.MSELoss):
    pass
"""

JOB = """
[data]
train = "rows.csv"
validation = "rows.csv"
features = [["x*"], "city"]
[model]
network = "torch_job.py:Net"
[optimizer]
name = "adam"
lr = 0.1
[training]
loss = "torch_job.py:doubled"
workers = 2
[output]
dir = "run"
"""


@pytest.mark.usefixtures("spark")
def test_a_run_is_checked_and_trained_with_pytorch_and_then_used_without(
    job, tmp_path, monkeypatch, capsys
):
    x, labels = np.random.default_rng(0).normal(size=(20, 2)).round(3), np.arange(20) % 2
    lines = [f"{a},{b},{['Bern', 'Oslo'][y]},{y}\n" for (a, b), y in zip(x, labels, strict=True)]
    (tmp_path / "rows.csv").write_text("x1,x2,city,label\n" + "".join(lines))
    (tmp_path / "torch_job.py").write_text(OWN)
    (path := tmp_path / "job.toml").write_text(JOB)
    assert "ready to train" in job("check", path)
    job("train", path)

    module = initial_model(load_config(path).model)
    batch, target = (torch.tensor(x).float(), torch.tensor(labels + 1)), torch.tensor(labels)
    optimizer = torch.optim.Adam(module.parameters(), 0.1)
    for _ in range(3):
        optimizer.zero_grad()
        (2 * torch.nn.functional.cross_entropy(module(*batch)[0], target)).backward()
        optimizer.step()
    logits = module(*batch)[0].detach()
    expected = pytest.approx(2 * torch.nn.functional.cross_entropy(logits, target).item(), 1e-4)
    assert json.loads(job("evaluate", path))["loss"] == expected

    import_file.cache_clear()
    monkeypatch.setitem(sys.modules, "torch", None)
    assert main(["evaluate", str(path)]) == 0
    printed, warned = capsys.readouterr()
    assert json.loads(printed)["loss"] == expected
    assert "the loss is as it was in training" in warned
    other = job("evaluate", path, settings=["training.loss=torch_job.py:smoothed"], fails=True)
    assert "torch_job.py, line 2: ModuleNotFoundError" in other
    job("predict", path, tmp_path / "rows.csv", tmp_path / "scored")
    scored = parquet.read_table(tmp_path / "scored")["prediction"].to_pylist()
    np.testing.assert_allclose(scored, logits, atol=1e-4)


def test_the_table_gives_the_seed_and_the_dtype_and_a_loss_may_be_an_object(config):
    (config.parent / "torch_own.py").write_text(OWN)

    def loaded(*settings):
        return load_config(config, ["model.network=torch_own.py:Net", *settings])

    def weight(*settings):
        return initial_model(loaded(*settings).model).linear.weight

    assert torch.equal(weight(), weight("model.dtype=float64").float())
    assert not torch.equal(weight(), weight("model.seed=1"))
    assert weight("model.dtype=float64").dtype == torch.float64
    whole = loaded("model.network=torch_own.py:imported", "model.arguments.outputs=3")
    assert initial_model(whole.model).output_shape == (3,)
    named = loaded('training.loss=["torch_own.py:smoothed", "torch_own.py:Squares"]')
    found = [*map(sparkdl.losses.from_config, training_arguments(named)["loss"])]
    assert found == [sparkdl.losses.CrossEntropyLoss(label_smoothing=0.5), sparkdl.losses.MSELoss()]


WITH_A_PROBE = """
import runpy, sys

def imports_torch(_):
    try:
        import torch
    except ImportError:
        return False
    return True

del sys.argv[0]
context = runpy.run_path(sys.argv[0])["spark"].sparkContext
print("Executors import torch:", context.parallelize(range(4), 4).map(imports_torch).collect())
"""


def test_the_example_goes_through_executors_that_lack_pytorch_and_back(tmp_path):
    few = {name: (x[:320], y[:320]) for name, (x, y) in images.digits().items()}
    runpy.run_path(str(ROOT / "conf/prepare_data.py"))["write"](few, tmp_path)
    (tmp_path / "probed.py").write_text(WITH_A_PROBE)
    (first := tmp_path / "executors").mkdir()
    (first / "torch.py").write_text("raise ModuleNotFoundError('no torch here')")
    command = [spark_submit(), *local_options(cores=2), "--master", "local-cluster[2,1,1024]"]
    command += ["--conf", f"spark.executorEnv.PYTHONPATH={first}:{ROOT}", tmp_path / "probed.py"]
    command += [ROOT / "conf/pytorch/round_trip.py", "--data", tmp_path, "--epochs", "15"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Executors import torch: [False, False, False, False]" in done.stdout
    on_spark, in_pytorch = map(float, re.findall(r"Accuracy .*: (.*)", done.stdout))
    assert on_spark == in_pytorch > 0.7
    assert float(re.search(r"in a logit: (.*)", done.stdout)[1]) < 1e-4
