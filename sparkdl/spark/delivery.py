"""Getting a model, or a table, from the driver to the executors.

A small model travels in the query. A large one would not fit the JVM's heap there, nor a message of
Spark Connect, so it goes as files, which Spark streams.
"""

import functools
import hashlib
import itertools
import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
from pyspark import SparkFiles
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StructType

from sparkdl.model import saving
from sparkdl.model.state import State
from sparkdl.spark.shipping import shipped
from sparkdl.spark.turns import is_connect

LARGEST_INLINE = 2**26  # bytes
_MOST_READING_TASKS = 200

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
    folder, sent = Path(_outbox().name), _sent_in(spark)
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
        _add(spark, file)
    sent.add(name)
    return name


def frame_of(
    spark: SparkSession, batches: Iterable[pa.RecordBatch], schema: StructType
) -> DataFrame:
    """The driver's rows as a DataFrame, by way of a file. They never fill the JVM's heap, a task
    holds one batch at a time, and what an executor loses is read again."""
    with _sending:
        draft, digest, count = Path(_outbox().name) / "draft", hashlib.sha256(), 0
        try:
            first = next(batches := iter(batches))
            with pa.ipc.new_file(str(draft), first.schema) as writer:
                for batch in itertools.chain([first], batches):
                    writer.write_batch(batch)
                    digest.update(batch.serialize())
                    count += 1
            name = f"{_name(digest.digest() + first.schema.serialize().to_pybytes())}.arrow"
            if name not in _sent_in(spark):
                _add(spark, draft.replace(draft.with_name(name)))
                _sent_in(spark).add(name)
        finally:
            draft.unlink(missing_ok=True)
    # Spark takes the range's size for the rows' own, and would broadcast any table in a join.
    step = first.nbytes // 8 + 1
    numbers = spark.range(0, count * step, 1, min(count, _MOST_READING_TASKS))
    numbers = numbers.where(f"id % {step} = 0").selectExpr(f"id div {step} AS number")
    return numbers.mapInArrow(shipped(_batches_of, name), schema)


def _batches_of(name: str, numbers: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    with pa.OSFile(SparkFiles.get(name)) as file:
        reader = pa.ipc.open_file(file)
        for batch in numbers:
            yield from map(reader.get_batch, batch.column(0).to_pylist())


def _sent_in(spark: SparkSession) -> set[str]:
    return _sent.setdefault(spark if is_connect(spark) else spark.sparkContext, set())


def _add(spark: SparkSession, file: Path) -> None:
    if is_connect(spark):
        spark.addArtifact(str(file), file=True)
        file.unlink()
    else:
        spark.sparkContext.addFile(str(file))  # which serves it from there


@functools.cache
def _outbox() -> "tempfile.TemporaryDirectory[str]":
    """It is removed when Python exits."""
    return tempfile.TemporaryDirectory(prefix="sparkdl-models-")


def _name(description: bytes) -> str:
    return f"sparkdl-{hashlib.sha256(description).hexdigest()[:32]}"


def _files(name: str) -> tuple[str, str]:
    return f"{name}.jsonl", f"{name}.safetensors"
