"""An S3 server on loopback, with made-up credentials. Nothing else is contacted."""

import signal
import threading
from contextlib import suppress

import numpy as np
import pytest
from pyarrow import fs

import sparkdl
from sparkdl._storage import Folder
from sparkdl._stores import arrow
from tests.checkpoints.run import Halt, outcome, train, train_until

pytestmark = pytest.mark.full


@pytest.fixture
def endpoint(monkeypatch):
    from moto.server import ThreadedMotoServer

    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    server = ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
    server.start()
    yield "{}:{}".format(*server.get_host_and_port())
    server.stop()


def uri(endpoint, path):
    return f"s3://key:hush@{path}?scheme=http&region=us-east-1&endpoint_override={endpoint}"


@pytest.fixture
def store(endpoint):
    system, bucket = fs.FileSystem.from_uri(uri(endpoint, "runs") + "&allow_bucket_creation=true")
    system.create_dir(bucket)
    return system


def test_checkpoints_are_resumed_pruned_and_checked(endpoint, store):
    settings = {"checkpoint_dir": uri(endpoint, "runs/a"), "checkpoint_every": 2}
    train_until(13, **settings)
    paths = sorted(info.path for info in store.get_file_info(fs.FileSelector("runs/a")))
    assert 6 <= len(paths) <= 8
    with store.open_output_stream(paths[-1]) as stream:
        stream.write(b"torn")
    with pytest.warns(UserWarning, match="skipped the damaged checkpoint step-000000013") as seen:
        resumed = train(**settings)
    assert "hush" not in str(seen[0].message)
    assert outcome(*resumed) == outcome(*train())


def test_a_model_is_saved_over_another_and_loaded(endpoint, store):
    for epochs in (1, 2):
        trained, _ = train(epochs=epochs)
        trained.save(uri(endpoint, "runs/model"))
    loaded = sparkdl.load(uri(endpoint, "runs/model"))
    np.testing.assert_equal(loaded.state_dict(), trained.state_dict())
    files = store.get_file_info(fs.FileSelector("runs/model"))
    kinds = sorted(each.base_name.split("-")[0] for each in files)
    assert kinds == ["columns", "model.json", "weights"]


def test_a_missing_bucket_fails_before_training(endpoint):
    with pytest.raises(ValueError, match="checkpoint_dir: expected a place to write to"):
        train(checkpoint_dir=uri(endpoint, "absent/a"), on_step=pytest.fail)


def test_a_stream_that_fails_leaves_the_earlier_object(endpoint, store):
    folder = Folder(uri(endpoint, "runs/a"))
    folder.write("file", b"earlier")
    with suppress(Halt), folder.writing("file") as stream:
        stream.write(b"half")
        raise Halt
    assert folder.read("file", 100) == b"earlier"


def test_ctrl_c_during_an_upload_leaves_no_torn_object(endpoint, store, monkeypatch):
    output, data = arrow.Bucket._output, np.random.default_rng(0).bytes(2**24)

    def interrupted(self, name):
        stream = output(self, name)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        return stream

    monkeypatch.setattr(arrow, "_UPLOAD", 2**22)
    monkeypatch.setattr(arrow.Bucket, "_output", interrupted)
    folder = Folder(uri(endpoint, "runs/a"))
    with pytest.raises(KeyboardInterrupt):
        folder.write("file", data)
    assert folder.read("file", len(data)) == data
