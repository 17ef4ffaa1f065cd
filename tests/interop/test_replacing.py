"""An export never costs the file that was there."""

import os

import numpy as np
import pytest

import sparkdl
from sparkdl import nn
from sparkdl._storage import Folder
from sparkdl.interop import files


def linear(seed):
    return sparkdl.Model(nn.Linear(3, 2), (3,), seed)


def exported(file):
    """The seed of the model that the file holds."""
    found = sparkdl.from_onnx(file).predict(np.ones(3))
    (seed,) = (seed for seed in range(3) if np.allclose(linear(seed).predict(np.ones(3)), found))
    return seed


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "LARGEST_INLINE", 10)
    sparkdl.to_onnx(linear(0), tmp_path / "m.onnx")
    return tmp_path / "m.onnx"


@pytest.mark.parametrize("commits", [0, 1])
def test_a_file_never_has_another_models_external_data(file, monkeypatch, commits):
    write, allowed = Folder.write, [None] * commits

    def killed(folder, name, data):
        if name == file.name:
            if not allowed:
                raise SystemExit
            allowed.pop()
        write(folder, name, data)

    with monkeypatch.context() as patch:
        patch.setattr(Folder, "write", killed)
        with pytest.raises(SystemExit):
            sparkdl.to_onnx(linear(1), file)
    assert exported(file) == commits
    sparkdl.to_onnx(linear(2), file)
    assert exported(file) == 2
    assert sorted(os.listdir(file.parent)) == ["m.onnx", "m.onnx.data"]


def test_a_file_too_large_to_import_is_not_written(file, monkeypatch):
    monkeypatch.setattr(files, "LARGEST_FILE", 5000)
    model = linear(1)
    model.class_names = ["a" * 5000, "b"]
    with pytest.raises(ValueError, match=r"cannot export .* at most 5,000 bytes"):
        sparkdl.to_onnx(model, file)
    assert exported(file) == 0
