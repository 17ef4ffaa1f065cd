import subprocess
import sys
import tarfile
from importlib import metadata

import pytest
from packaging.requirements import Requirement

from sparkdl.job.cli.main import main
from sparkdl.job.pack import _installed, _with_requirements, pack, tomllib
from tests.conftest import ROOT


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["environment.zip"], "ends in .tar.gz"),
        (["environment.tar.gz", "no-such-package"], "names of installed packages"),
        (["absent/environment.tar.gz"], "cannot write absent/environment.tar.gz"),
    ],
)
def test_a_mistake_is_named_and_leaves_no_file(tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    assert main(["pack", *arguments]) == 2
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_an_archive_of_the_users_is_left_alone(tmp_path):
    with tarfile.open(path := tmp_path / "backup.tar.gz", "w:gz") as archive:
        archive.add(__file__, "thesis.txt")
    before = path.read_bytes()
    with pytest.raises(ValueError, match="sparkdl did not pack it"):
        pack(path)
    assert path.read_bytes() == before


def test_what_a_killed_pack_left_is_cleared(tmp_path, monkeypatch):
    script = (
        "import os, tarfile; from sparkdl.job.pack import pack; "
        "tarfile.TarFile.add = lambda *_, **__: os._exit(9); pack('environment.tar.gz')"
    )
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == 9
    assert len(list(tmp_path.glob(".*.partial"))) == 1
    monkeypatch.setattr("sparkdl.job.pack._with_requirements", lambda _: [])
    pack(tmp_path / "environment.tar.gz")
    assert [path.name for path in tmp_path.iterdir()] == ["environment.tar.gz"]


def test_what_spark_sql_needs_is_required_and_packed_but_pyspark_is_not_packed():
    ours = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert [each.extras for each in map(Requirement, ours) if each.name == "pyspark"] == [{"sql"}]
    sparks = map(Requirement, metadata.requires("pyspark"))
    needed = {
        each.name for each in sparks if each.marker and each.marker.evaluate({"extra": "sql"})
    }
    packed = {each.name.lower() for each in _with_requirements(_installed(ours))}
    assert {"pandas", "pyarrow"} <= needed <= packed
    assert not packed & {"pyspark", "py4j"}


@pytest.mark.full
def test_the_unpacked_environment_trains_on_its_own(tmp_path):
    for packages in [], ["psutil"]:  # the second replaces the first
        pack(tmp_path / "environment.tar.gz", packages)
    subprocess.run(["tar", "xzf", "environment.tar.gz"], cwd=tmp_path, check=True)
    code = """
import numpy as np, psutil, sparkdl
model = sparkdl.Model(sparkdl.nn.Linear(2, 2), (2,))
history = sparkdl.fit(model, (np.eye(2), np.arange(2)), progress=False)
print(len(history.steps), sparkdl.__file__, np.__file__, sep="\\n")
"""
    printed = subprocess.check_output(["bin/python", "-c", code], cwd=tmp_path, env={}, text=True)
    steps, *files = printed.splitlines()
    assert steps == "3"
    assert all(file.startswith(str(tmp_path)) for file in files)
