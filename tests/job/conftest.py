import numpy as np
import pytest

from sparkdl.job.command import main
from sparkdl.job.demo.images import write_parquet

CONFIG = """
[data]
train = "train.parquet"
validation = "test.parquet"
[model]
network = "tiny.py:linear"
input_shape = [2]
[optimizer]
name = "adam"
lr = 0.1
[training]
loss = "cross_entropy"
batch_size = 32
epochs = 3
workers = 2
[output]
dir = "run"
"""

NETWORKS = """
from sparkdl import nn

def linear(outputs=2):
    return nn.Linear(None, outputs)

def broken():
    return nn.Lineer(2, 2)

def forgetful():
    nn.Linear(2, 2)
"""


@pytest.fixture
def config(tmp_path):
    """A job that tells the sign of its first feature, with its network and tables beside it."""
    random = np.random.default_rng(0)
    for name, rows in ("train", 128), ("test", 40):
        label = np.arange(rows) % 2
        features = random.normal(size=(rows, 2)) * 0.3 + np.outer(2 * label - 1, [2, 0])
        write_parquet(tmp_path / f"{name}.parquet", features=features, label=label)
    (tmp_path / "tiny.py").write_text(NETWORKS)
    (tmp_path / "job.toml").write_text(CONFIG)
    return tmp_path / "job.toml"


@pytest.fixture
def job(capsys):
    """Runs a job in this process and returns what it printed: on stderr, if it is to fail."""

    def job(*arguments, settings=(), fails=False):
        code = main([*map(str, arguments), *(f"--set={each}" for each in settings)])
        out, err = capsys.readouterr()
        assert code == (2 if fails else 0), err
        return err if fails else out

    return job
