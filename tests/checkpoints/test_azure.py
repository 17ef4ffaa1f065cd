"""Azure's emulator on loopback, with a made-up key: `npm install --global azurite`."""

import base64
import hmac
import os
import re
import shutil
import subprocess
import sys
from urllib.parse import urlencode

import pytest
from pyarrow import fs

from sparkdl._storage import Folder
from tests.checkpoints.run import outcome, train, train_until

pytestmark = [
    pytest.mark.full,
    pytest.mark.skipif(not shutil.which("azurite-blob"), reason="needs Azurite"),
]

KEY = b"made up"


def signature():
    """With no token in the URI, Azure's library would ask the machine for an identity."""
    token = {"sp": "rwdlac", "ss": "b", "srt": "sco", "se": "2099-01-01", "sv": "2019-12-12"}
    signed = "team\n{sp}\n{ss}\n{srt}\n\n{se}\n\n\n{sv}\n".format(**token)
    return urlencode(token | {"sig": base64.b64encode(hmac.digest(KEY, signed.encode(), "sha256"))})


@pytest.fixture(scope="module")
def uri():
    flags = "--inMemoryPersistence", "--disableTelemetry", "--skipApiVersionCheck", "--silent"
    with subprocess.Popen(
        ["azurite-blob", "--blobHost", "127.0.0.1", "--blobPort", "0", *flags],
        env=os.environ | {"AZURITE_ACCOUNTS": f"team:{base64.b64encode(KEY).decode()}"},
        stdout=subprocess.PIPE,
        text=True,
    ) as server:
        try:
            host = next(
                filter(None, map(re.compile(r"127\.0\.0\.1:[1-9]\d*").search, server.stdout))
            )
            place = f"abfs://team@{host[0]}/runs{{}}?enable_tls=false&{signature()}"
            system, container = fs.FileSystem.from_uri(place.format(""))
            system.create_dir(container)
            yield place.format
        finally:
            server.kill()


def test_a_writer_that_is_killed_leaves_the_earlier_blob(uri):
    folder = Folder(uri("/killed"))
    folder.write("file", b"earlier")
    script = """
import os, sys
from unittest import mock
from pyarrow import fs
from sparkdl._storage import Folder

azure, root = fs.FileSystem.from_uri(sys.argv[1])
system = mock.Mock(wraps=azure, type_name=azure.type_name)
system.open_output_stream = lambda *a, **k: (azure.open_output_stream(*a, **k), os._exit(9))
fs.FileSystem = mock.Mock(from_uri=lambda _: (system, root))
Folder(sys.argv[1]).write("file", b"later")
"""
    assert subprocess.run([sys.executable, "-c", script, folder.location]).returncode == 9
    assert folder.read("file", 100) == b"earlier"
    Folder(folder.location).write("file", b"later")
    assert (folder.names(), folder.read("file", 100)) == (["file"], b"later")


def test_checkpoints_are_resumed(uri):
    train_until(7, checkpoint_dir=uri("/fit"))
    assert outcome(*train(checkpoint_dir=uri("/fit"))) == outcome(*train())
