import os
import re
import subprocess
import sys
from unittest import mock

import pytest
from pyarrow import fs

from sparkdl._storage import Folder
from tests.checkpoints.run import model


def replaced_while_read(path, versions):
    """A folder whose file gets its next version between the asking of its size and the read."""
    folder, writer = Folder(path), Folder(path)
    writer.write("file", b"first")

    def replace(_):
        if version := next(versions, None):
            writer.write("file", version)
        return mock.DEFAULT

    folder._store._system = mock.Mock(wraps=folder._store._system)
    folder._store._system.open_input_file.side_effect = replace
    return folder


@pytest.mark.parametrize("second", [b"2nd", b"a longer second"])
def test_a_file_that_is_replaced_during_a_read_comes_whole(tmp_path, second):
    assert replaced_while_read(tmp_path, iter([second])).read("file", 100) == second


def test_a_file_that_never_rests_is_named(tmp_path):
    folder = replaced_while_read(tmp_path, (b"x" * size for size in range(10, 100)))
    with pytest.raises(OSError, match=r"file in .* changed each time"):
        folder.read("file", 100)


def killed_while_writing(folder):
    script = (
        "import os, sys; from sparkdl._storage import Folder; "
        "os.fsync = lambda _: os.kill(os.getpid(), 9); Folder(sys.argv[1]).write('file', b'half')"
    )
    subprocess.run([sys.executable, "-c", script, folder])
    (draft,) = folder.glob(".*.partial")
    return draft


def test_a_save_clears_what_killed_writers_left_and_nothing_else(tmp_path):
    killed_while_writing(tmp_path)
    (tmp_path / f".model.json.{'0f' * 16}.partial").touch()
    (tmp_path / ".download.partial").touch()
    model().save(tmp_path)
    assert [path.name for path in tmp_path.glob(".*")] == [".download.partial"]


def test_a_save_spares_a_live_writer(tmp_path):
    with Folder(tmp_path).writing("file") as stream:
        stream.write(b"slow")
        os.utime(stream.name, (0, 0))
        model().save(tmp_path)
    assert (tmp_path / "file").read_bytes() == b"slow"


def test_a_draft_from_another_machine_is_cleared_once_it_is_old(tmp_path):
    draft = killed_while_writing(tmp_path)
    draft = draft.rename(tmp_path / re.sub("[0-9a-f]{12}-", "0" * 12 + "-", draft.name, count=1))
    model().save(tmp_path)
    assert draft.exists()
    os.utime(draft, (0, 0))
    model().save(tmp_path)
    assert not draft.exists()


def test_a_writer_whose_draft_was_cleared_is_told(tmp_path):
    folder = Folder(tmp_path)
    folder.write("file", b"earlier")
    with pytest.raises(FileNotFoundError), folder.writing("file") as stream:
        os.remove(stream.name)
    assert folder.read("file", 100) == b"earlier"


def test_a_file_uri_may_have_one_slash(tmp_path):
    Folder(f"file:{tmp_path}/a").write("file", b"here")
    assert (tmp_path / "a/file").read_bytes() == b"here"


@pytest.fixture
def hdfs(tmp_path, monkeypatch):
    """The local disk, with the errors and the `move` of Arrow's HDFS client."""
    disk = fs.LocalFileSystem()
    system = mock.Mock(wraps=disk, type_name="hdfs")

    def delete_file(path):
        if not os.path.exists(path):
            raise OSError("HDFS Delete failed")
        os.remove(path)

    def move(path, to):
        if os.path.exists(to):
            os.remove(to)
        os.rename(path, to)

    system.delete_file.side_effect, system.move.side_effect = delete_file, move
    monkeypatch.setattr(fs, "FileSystem", mock.Mock(from_uri=lambda _: (system, str(tmp_path))))
    return system


def test_removing_an_absent_file_on_hdfs_does_nothing(hdfs):
    folder = Folder("hdfs://127.0.0.1/a")
    folder.write("file", b"kept")
    folder.remove("absent")
    hdfs.delete_file.side_effect = OSError("HDFS Delete failed")
    with pytest.raises(OSError, match="Delete failed"):
        folder.remove("file")


@pytest.mark.usefixtures("hdfs")
def test_a_file_on_hdfs_outlives_a_rename_that_fails(tmp_path):
    folder, rename = Folder("hdfs://127.0.0.1/a"), os.rename
    folder.write("file", b"earlier")

    def lost(path, to):
        if path.endswith(".partial"):
            raise OSError("the name node is gone")
        rename(path, to)

    with mock.patch.object(os, "rename", lost), pytest.raises(OSError, match="is gone"):
        folder.write("file", b"later")
    assert (folder.names(), folder.read("file", 100)) == (["file"], b"earlier")
    folder.write("file", b"later")
    assert (os.listdir(tmp_path), folder.read("file", 100)) == (["file"], b"later")
