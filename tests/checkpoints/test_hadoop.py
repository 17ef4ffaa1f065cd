import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
from pyarrow import fs

import sparkdl
from sparkdl._storage import Folder
from tests.checkpoints.lake import settings
from tests.checkpoints.run import outcome, train, train_until


@pytest.fixture
def lake(spark, tmp_path, monkeypatch):
    (root := tmp_path / "lake").mkdir()
    monkeypatch.chdir(tmp_path)
    for key, value in settings(root).items():
        spark.conf.set(key, value)
    yield root
    for key in settings(root):
        spark.conf.unset(key)


def files_in(folder):
    return sorted(name for name in os.listdir(folder) if not name.endswith(".crc"))


@pytest.mark.parametrize("uri", ["lake:/team/a b", "lake:///team/a b", "lake://default/team/a b/"])
def test_a_model_is_saved_over_another_and_loaded(lake, uri):
    for epochs in (1, 2):
        trained, _ = train(epochs=epochs)
        trained.save(uri)
    for place in uri, lake / "team/a b":
        np.testing.assert_equal(sparkdl.load(place).state_dict(), trained.state_dict())
    kinds = sorted(name.split("-")[0] for name in files_in(lake / "team/a b"))
    assert kinds == ["columns", "model.json", "weights"]


def test_checkpoints_are_resumed_and_pruned(lake):
    train_until(13, checkpoint_dir="lake:/fit", checkpoint_every=2)
    steps = []
    resumed = train(checkpoint_dir="lake:/fit", on_step=lambda record: steps.append(record.step))
    assert (steps[0], outcome(*resumed)) == (14, outcome(*train()))
    assert 6 <= len(files_in(lake / "fit")) <= 8


@pytest.mark.parametrize("size", [0, 1, 3 * 2**20 + 5])
def test_streams_carry_any_bytes_and_seek(lake, size):
    folder, data = Folder("lake:/a"), np.random.default_rng(0).bytes(size)
    with folder.writing("file") as stream:
        stream.write(data[:7])
        stream.write(np.frombuffer(data[7:], np.uint8))
    assert (lake / "a/file").read_bytes() == folder.read("file", size) == data
    with folder.reading("file") as stream:
        assert stream.seek(0, os.SEEK_END) == folder.size("file") == size
        stream.seek(size // 2)
        assert stream.read() == data[size // 2 :]
        stream.seek(0)
        assert stream.readinto(whole := bytearray(size)) == size
        assert whole == data


def test_what_is_absent_or_in_the_way(lake):
    folder = Folder("lake:/a")
    folder.remove("absent")
    assert folder.names() == []
    with pytest.raises(FileNotFoundError):
        folder.read("absent", 1)
    (lake / "a/folder").mkdir(parents=True)
    with pytest.raises(IsADirectoryError):
        folder.write("folder", b"")
    folder.write("file", b"")
    with pytest.raises(ValueError, match="checkpoint_dir: expected a place to write to"):
        train(checkpoint_dir="lake:/a/file/below")
    assert folder.names() == ["file", "folder"]


@pytest.mark.parametrize("renames", [0, 1])
def test_the_earlier_file_outlives_a_write_that_ends_at_any_rename(lake, renames):
    folder = Folder("lake:/a")
    folder.write("file", b"earlier")
    ends = [mock.DEFAULT] * renames + [KeyboardInterrupt]
    ending = mock.patch.object(
        folder._store, "rename", wraps=folder._store.rename, side_effect=ends
    )
    with ending, pytest.raises(KeyboardInterrupt):
        folder.write("file", b"later")
    folder = Folder("lake:/a")
    assert (folder.names(), folder.read("file", 100)) == (["file"], b"earlier")
    folder.remove("file")
    assert files_in(lake / "a") == []


def test_a_reader_always_finds_a_whole_file(lake):
    folder, versions = Folder("lake:/a"), [bytes([size]) * size for size in range(1, 30)]
    folder.write("file", versions[0])
    with ThreadPoolExecutor(1) as thread:
        writer = thread.submit(lambda: [folder.write("file", each) for each in versions])
        while not writer.done():
            assert folder.read("file", 100) in versions
        writer.result()


def test_a_write_clears_an_abandoned_draft(lake):
    (lake / f".file.{'0' * 12}-1-1-{'0' * 8}.partial").touch()
    os.utime(next(lake.iterdir()), (0, 0))
    Folder("lake:/").write("file", b"")
    assert files_in(lake) == ["file"]


@pytest.mark.parametrize("scheme", ["s3a", "wasbs", "abfss", "hdfs"])
def test_spark_opens_what_pyarrow_cannot(lake, spark, monkeypatch, request, scheme):
    """Both sides stand in for the store, so that nothing is contacted."""
    for key, value in settings(lake).items():
        if ".lake." in key:
            spark.conf.set(key := key.replace("lake", scheme), value)
            request.addfinalizer(lambda key=key: spark.conf.unset(key))
    azure = mock.Mock(type_name="abfs", **{"get_file_info.side_effect": OSError("no identity")})
    answers = {"abfss": (azure, "a"), "hdfs": OSError("Unable to load libhdfs")}
    answer = answers.get(scheme, ValueError("Unrecognized filesystem type"))
    monkeypatch.setattr(fs, "FileSystem", mock.Mock(**{"from_uri.side_effect": [answer]}))
    Folder(f"{scheme}://default/a").write("file", b"here")
    assert (lake / "a/file").read_bytes() == b"here"


@pytest.mark.usefixtures("spark")
def test_a_scheme_that_spark_lacks_is_named_without_its_secret():
    with pytest.raises(ValueError, match=r'No FileSystem for scheme "pond".*jars') as raised:
        Folder("pond://key:hush@team/a")
    assert "hush" not in str(raised.value)


@pytest.mark.parametrize(
    ("place", "environment", "message"),
    [
        ("lake:/run", {}, "no Spark session to open it with"),
        ("hdfs:/run", {}, "no Spark session to open it with"),
        ("lake:/run", {"SPARK_REMOTE": "sc://127.0.0.1:1"}, "Spark Connect keeps its file systems"),
    ],
)
def test_a_command_without_spark_says_what_to_use(tmp_path, place, environment, message):
    done = subprocess.run(
        [sys.executable, "-m", "sparkdl.job", "status", place],
        env=os.environ | environment,
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 2
    assert message in done.stderr
    assert "such as s3:// for s3a://" in done.stderr
