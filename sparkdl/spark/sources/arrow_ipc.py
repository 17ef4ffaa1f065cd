"""Arrow IPC files and streams, for which Spark has no reader. Each file is one task's."""

from collections.abc import Iterable, Iterator
from functools import partial

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema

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
    (first,) = contents.mapInArrow(_first_schema, "schema binary").take(1)
    stored = pa.ipc.read_schema(pa.py_buffer(first.schema))
    schema = from_arrow_schema(pa.schema((each.name, _for_spark(each.type)) for each in stored))
    return contents.mapInArrow(partial(_rows, to_arrow_schema(schema)), schema)


def _for_spark(kind: pa.DataType) -> pa.DataType:
    if isinstance(kind, pa.BaseExtensionType):
        return _for_spark(kind.storage_type)
    if isinstance(kind, pa.DictionaryType):
        return _for_spark(kind.value_type)
    if isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        return pa.list_(_for_spark(kind.value_type))
    if isinstance(kind, pa.StructType):
        return pa.struct([(each.name, _for_spark(each.type)) for each in kind])
    return pa.string() if str(kind) == "string_view" else _SPARK_TYPES.get(kind, kind)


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
        for batch in table.to_batches(_ROWS_A_BATCH):
            arrays = [batch[each.name].cast(each.type) for each in schema]
            yield pa.RecordBatch.from_arrays(arrays, schema=schema)
