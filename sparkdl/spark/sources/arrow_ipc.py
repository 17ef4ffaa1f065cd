"""Arrow IPC files and streams, for which Spark has no reader. Each file is one task's."""

from collections.abc import Iterable, Iterator
from functools import reduce
from itertools import chain
from typing import cast

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema

from sparkdl.data import kinds
from sparkdl.data.cells import flatten
from sparkdl.spark.batches import pieces
from sparkdl.spark.shipping import shipped
from sparkdl.spark.sources import files

LARGEST_FILE = 2**31 - 1  # bytes: the JVM's largest array
_ROWS_A_BATCH = 4096

# Spark has neither unsigned integers nor half floats, and its text is not large.
_SPARK_TYPES = {
    pa.uint8(): pa.int16(),
    pa.uint16(): pa.int32(),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.decimal128(20),
    pa.float16(): pa.float32(),
    pa.large_string(): pa.string(),
    pa.large_binary(): pa.binary(),
}


def read_arrow(spark: SparkSession, location: str) -> DataFrame:
    found = files.listing(spark, location)
    largest = found.select("path", "length").orderBy(F.desc("length")).first()
    if largest is None:
        raise ValueError(f"{location}: expected an Arrow file, found nothing but empty ones")
    if largest.length > LARGEST_FILE:
        raise ValueError(
            f"{largest.path}: expected an Arrow file of under 2 GiB, got {largest.length:,} bytes; "
            "split it, or write Parquet"
        )
    contents = found.select("path", "content")
    (first,) = contents.mapInArrow(shipped(_first_schema), "schema binary").take(1)
    stored = pa.ipc.read_schema(pa.py_buffer(first.schema))
    schema = from_arrow_schema(pa.schema((each.name, _for_spark(each.type)) for each in stored))
    return contents.mapInArrow(shipped(_rows, to_arrow_schema(schema)), schema)


def _for_spark(kind: pa.DataType) -> pa.DataType:
    kind = kinds.plain_type(kind)
    if kinds.is_tensor(kind):
        return reduce(lambda inner, _: pa.list_(inner), kind.shape, _for_spark(kind.value_type))
    if kinds.is_list(kind):
        return pa.list_(_for_spark(kind.value_type))
    if isinstance(kind, pa.StructType):
        return pa.struct([(each.name, _for_spark(each.type)) for each in kind])
    return pa.string() if str(kind) == "string_view" else _SPARK_TYPES.get(kind, kind)


def _converted(array: pa.Array, kind: pa.DataType) -> pa.Array:
    array = kinds.plain(array)
    if kinds.is_tensor(array.type):
        array = _as_lists(array)
    return array.cast(kind, safe=not pa.types.is_timestamp(kind))  # Spark has no nanoseconds


def _as_lists(tensors: pa.Array) -> pa.Array:
    """A list for each axis. The flat storage would lose the axes' order, and the check of it."""
    result = flatten(tensors, lambda rows, problem: None).values  # a fit reports the nulls
    for size in reversed(cast(tuple[int, ...], kinds.layout(tensors.type)[0])):
        offsets = np.arange(0, len(result) + 1, size, dtype=np.int32)
        result = pa.ListArray.from_arrays(offsets, result)
    valid = np.asarray(tensors.is_valid())
    return result.take(pa.array(np.cumsum(valid) - 1, mask=~valid))


def _tables(contents: Iterable[pa.RecordBatch]) -> Iterator[tuple[str, pa.Table]]:
    for batch in contents:
        for path, content in zip(batch["path"], batch["content"], strict=True):
            data = content.as_buffer()
            is_file = data[:6].to_pybytes() == b"ARROW1"
            try:
                table = (pa.ipc.open_file if is_file else pa.ipc.open_stream)(data).read_all()
            except (pa.ArrowException, OSError) as error:
                raise ValueError(f"{path} is not a whole Arrow file or stream: {error}") from None
            yield path.as_py(), table


def _first_schema(contents: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for _, table in _tables(contents):
        yield pa.RecordBatch.from_pydict({"schema": [table.schema.serialize().to_pybytes()]})
        return


def _rows(schema: pa.Schema, contents: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for path, table in _tables(contents):
        if sorted(table.column_names) != sorted(schema.names):
            raise ValueError(f"{path}: expected columns {schema.names}, got {table.column_names}")
        for batch in chain.from_iterable(map(pieces, table.to_batches(_ROWS_A_BATCH))):
            arrays = [_converted(batch[each.name], each.type) for each in schema]
            yield from pieces(
                pa.RecordBatch.from_arrays(arrays, schema=schema)
            )  # it may have grown
