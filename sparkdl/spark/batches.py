"""Keeping the Arrow batches between Spark and Python small in bytes. One of 2 GiB fails its task.

Spark 4 ends each batch that it sends at a size in bytes. Spark 3.5 only counts rows, by a setting
of the session that it reads when an action begins. Neither limits the batches that come back.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import pyarrow as pa
from pyspark.sql import SparkSession

from sparkdl.data import Field, kinds
from sparkdl.spark.turns import turn

LARGEST_BATCH = 2**28  # bytes, as in Spark 4.0. Rows may be 8 times their estimate, and still pass.

# A model's shape says nothing of the pictures that are resized to it, nor of what is sparse.
_IMAGE_FILE, _DECODED_IMAGE, _LARGEST_VECTOR = 2**23, 2**25, 2**23  # bytes
_TEXT = 2**16  # bytes in a string that is yet to be cut to the model's length

_DEFAULT_ROWS = 10_000
_ROWS = "spark.sql.execution.arrow.maxRecordsPerBatch"
_LASTING_ROWS = "spark.sparkdl.maxRecordsPerBatch"  # what lazy DataFrames of this session need


def row_bytes(schema: pa.Schema | None, fields: Iterable[Field]) -> int:
    """A generous estimate for a row of the columns that `fields` read.

    Without a schema, as for a function of SQL, whatever has an image's shape is taken for one.
    """
    total = 0
    for field in fields:
        columns = set(field.columns)
        if schema is None:
            types = [pa.binary()] if len(field.shape) in (2, 3) and not field.padded else []
        else:
            types = [each.type for each in schema if each.name in columns]
        values = _TEXT * len(columns) if field.tokenizer else 8 * field.size
        if any(map(kinds.is_vector, types)):
            values = min(values, _LARGEST_VECTOR)
        total += max(values, image_bytes(types))
    return total


def image_bytes(types: Iterable[pa.DataType]) -> int:
    images = filter(kinds.is_image, types)
    return sum(_DECODED_IMAGE if pa.types.is_struct(each) else _IMAGE_FILE for each in images)


@contextmanager
def bounded(spark: SparkSession, row_bytes: int) -> Iterator[None]:
    """For the actions within the block."""
    if (rows := _most_rows(spark, row_bytes)) is None:
        yield
        return
    with turn(spark):
        earlier = _setting(spark, _ROWS)
        spark.conf.set(_ROWS, _least(earlier, rows))
        try:
            yield
        finally:
            spark.conf.set(_ROWS, _least(earlier, _setting(spark, _LASTING_ROWS, 0)))


def bound(spark: SparkSession, row_bytes: int) -> None:
    """For the rest of the session, since there is no telling when a DataFrame will be computed."""
    if rows := _most_rows(spark, row_bytes):
        for name in _LASTING_ROWS, _ROWS:
            spark.conf.set(name, _least(_setting(spark, name), rows))


def pieces(batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    """Its rows in order, as batches to send back. A larger row goes alone."""
    if len(batch) <= 1 or batch.nbytes <= LARGEST_BATCH:
        yield batch
    else:
        yield from pieces(batch.slice(0, len(batch) // 2))
        yield from pieces(batch.slice(len(batch) // 2))


def _most_rows(spark: SparkSession, row_bytes: int) -> int | None:
    """None if there is nothing to do: Spark counts bytes, or its default will do."""
    rows = max(1, LARGEST_BATCH // max(1, row_bytes))
    return rows if rows < _DEFAULT_ROWS and spark.version.startswith("3.") else None


def _setting(spark: SparkSession, name: str, default: int = _DEFAULT_ROWS) -> int:
    return int(spark.conf.get(name, None) or default)


def _least(*limits: int) -> int:
    """Zero and less mean no limit."""
    return min((each for each in limits if each > 0), default=0)
