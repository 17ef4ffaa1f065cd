"""Getting a model to the executors that score with it.

A small one travels in the query. A large one would not fit the JVM's heap there, nor a message of
Spark Connect, so it goes as files, which Spark streams.
"""

import functools
import hashlib
import tempfile
import threading
import weakref
from dataclasses import dataclass
from pathlib import Path

from pyspark import SparkFiles
from pyspark.sql import SparkSession

from sparkdl.model import saving
from sparkdl.model.state import State
from sparkdl.spark.turns import is_connect

LARGEST_INLINE = 2**26  # bytes

_sent: "weakref.WeakKeyDictionary[object, set[str]]" = weakref.WeakKeyDictionary()
_sending = threading.Lock()


@dataclass(frozen=True)
class ShippedModel:
    """`name` holds a checksum of the whole model. Without `contents`, its files have that name."""

    name: str
    contents: tuple[bytes, bytes] | None = None

    def open(self) -> State:
        if self.contents:
            return saving.deserialise(*self.contents)
        description, arrays = (Path(SparkFiles.get(name)) for name in _files(self.name))
        with arrays.open("rb") as stream:
            return saving.read(description.read_bytes(), stream.read)


def deliver(spark: SparkSession, state: State) -> ShippedModel:
    if state.weights.nbytes <= LARGEST_INLINE:
        description, arrays = saving.serialise(state)
        if len(description) + len(arrays) <= LARGEST_INLINE:
            return ShippedModel(_name(description), (description, arrays))
    with _sending:
        return ShippedModel(_send(spark, state))


def _send(spark: SparkSession, state: State) -> str:
    """Spark cannot take a file back, so one model is sent once, however often it is used."""
    folder, remote = Path(_outbox().name), is_connect(spark)
    sent = _sent.setdefault(spark if remote else spark.sparkContext, set())
    draft = folder / "draft"
    try:
        with draft.open("wb") as stream:
            description = saving.write(state, stream.write)
        name = _name(description)
        if name in sent:
            return name
        files = [folder / each for each in _files(name)]
        files[0].write_bytes(description)
        draft.replace(files[1])
    finally:
        draft.unlink(missing_ok=True)
    for file in files:
        if remote:
            spark.addArtifact(str(file), file=True)
            file.unlink()
        else:
            spark.sparkContext.addFile(str(file))  # which serves it from there
    sent.add(name)
    return name


@functools.cache
def _outbox() -> "tempfile.TemporaryDirectory[str]":
    """It is removed when Python exits."""
    return tempfile.TemporaryDirectory(prefix="sparkdl-models-")


def _name(description: bytes) -> str:
    return f"sparkdl-{hashlib.sha256(description).hexdigest()[:32]}"


def _files(name: str) -> tuple[str, str]:
    return f"{name}.jsonl", f"{name}.safetensors"
