import time

import pytest

import sparkdl
from sparkdl import nn
from sparkdl._storage import Folder
from tests.checkpoints.run import train
from tests.model.test_saving import peak_bytes


def wide():
    return sparkdl.Model(nn.Sequential(nn.Linear(6, 2000), nn.Linear(2000, 2000)), (6,))


STATE = 3 * 2000 * 2000 * 4  # bytes: the weights, and Adam's two moments


@pytest.fixture
def slow_store(monkeypatch):
    write = Folder.write
    monkeypatch.setattr(Folder, "write", lambda *given: time.sleep(0.2) or write(*given))


@pytest.mark.usefixtures("slow_store")
def test_writing_and_resuming_take_one_further_copy_of_the_state(tmp_path):
    plain = peak_bytes(lambda: train(wide(), epochs=1))
    settings = {"checkpoint_dir": tmp_path, "checkpoint_every": 1}
    assert peak_bytes(lambda: train(wide(), epochs=1, **settings)) < plain + 1.2 * STATE
    settings["checkpoint_every"] = None
    assert peak_bytes(lambda: train(wide(), epochs=2, **settings)) < plain + 1.2 * STATE
