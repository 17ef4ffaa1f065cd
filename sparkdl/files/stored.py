"""Parquet and Arrow files as Arrow reads them, brought to one schema of types that Spark has."""

from collections.abc import Iterable
from functools import reduce
from typing import cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet

from sparkdl.data import kinds
from sparkdl.data.cells import flatten
from sparkdl.files.columns import require_distinct

# Spark has neither unsigned integers nor half floats, and its text is not large.
_SPARK_TYPES = {
    pa.uint8(): pa.int16(),
    pa.uint16(): pa.int32(),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.decimal128(20),
    pa.float16(): pa.float32(),
    pa.large_string(): pa.string(),
    pa.large_binary(): pa.binary(),
    pa.date64(): pa.date32(),
}


def table_in(path: str, data: pa.Buffer, format: str) -> pa.Table:
    try:
        if format == "parquet":
            return parquet.ParquetFile(data).read()
        is_file = data[:6].to_pybytes() == b"ARROW1"
        return (pa.ipc.open_file if is_file else pa.ipc.open_stream)(data).read_all()
    except (pa.ArrowException, OSError) as error:
        expected = "a Parquet file" if format == "parquet" else "a whole Arrow file or stream"
        raise ValueError(f"{path} is not {expected}: {error}") from None


def for_spark(stored: pa.Schema) -> pa.Schema:
    return pa.schema((each.name, _spark_type(each.type)) for each in stored)


def common_schema(schemas: Iterable[tuple[str, pa.Schema]]) -> pa.Schema:
    """Of files by their paths: every column that one of them has, at the widest of its types."""
    common = pa.schema([])
    for path, stored in schemas:
        try:
            require_distinct(stored.names)
            common = pa.unify_schemas([common, for_spark(stored)], promote_options="permissive")
            require_distinct(common.names)
        except (ValueError, pa.ArrowException) as error:
            raise ValueError(f"{path}: {error}") from None
    return common


def conformed(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    """A column that the batch lacks is null."""
    present = set(batch.schema.names)
    arrays = [
        _converted(batch[each.name], each.type)
        if each.name in present
        else pa.nulls(len(batch), each.type)
        for each in schema
    ]
    return pa.RecordBatch.from_arrays(arrays, schema=schema)


def _spark_type(kind: pa.DataType) -> pa.DataType:
    kind = kinds.plain_type(kind)
    if kinds.is_tensor(kind):
        return reduce(lambda inner, _: pa.list_(inner), kind.shape, _spark_type(kind.value_type))
    if kinds.is_list(kind):
        return pa.list_(_spark_type(kind.value_type))
    if isinstance(kind, pa.StructType):
        return pa.struct([(each.name, _spark_type(each.type)) for each in kind])
    if pa.types.is_timestamp(kind):
        return pa.timestamp("us", kind.tz and "UTC")
    if pa.types.is_duration(kind):
        return pa.duration("us")
    if pa.types.is_time(kind) or str(kind) == "string_view":
        return pa.string()
    return _SPARK_TYPES.get(kind, kind)


def _converted(array: pa.Array, kind: pa.DataType) -> pa.Array:
    array = kinds.plain(array)
    if kinds.is_tensor(array.type):
        array = _as_lists(array)
    options = pc.CastOptions(kind, allow_time_truncate=True)  # Spark has no nanoseconds
    return array.cast(options=options)


def _as_lists(tensors: pa.Array) -> pa.Array:
    """A list for each axis. The flat storage would lose the axes' order, and the check of it."""
    result = flatten(tensors, lambda rows, problem: None).values  # a fit reports the nulls
    for size in reversed(cast(tuple[int, ...], kinds.layout(tensors.type)[0])):
        offsets = np.arange(0, len(result) + 1, size, dtype=np.int32)
        result = pa.ListArray.from_arrays(offsets, result)
    valid = np.asarray(tensors.is_valid())
    return result.take(pa.array(np.cumsum(valid) - 1, mask=~valid))
