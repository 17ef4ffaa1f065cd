"""Files that Spark cannot read and Arrow can. Each file is one task's."""

from collections.abc import Iterable, Iterator
from itertools import chain

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from sparkdl.files import stored
from sparkdl.spark.batches import pieces
from sparkdl.spark.schemas import arrow_schema
from sparkdl.spark.shipping import shipped
from sparkdl.spark.sources import files

LARGEST_FILE = 2**31 - 1  # bytes: the JVM's largest array
_ROWS_A_BATCH = 4096
_LISTED = 4  # columns of a listing, after which come those of folders such as year=2024

Contents = Iterable[pa.RecordBatch]  # path, content, and the folders' columns


def read_with_arrow(spark: SparkSession, location: str, format: str, merge: bool) -> DataFrame:
    """To `merge` is to take columns from every file and from the folders' names. Otherwise each
    file must have the first one's."""
    found = spark.read.load(files.literal(location), "binaryFile") if merge else None
    if found is None or len(found.columns) == _LISTED:
        found = files.listing(spark, location)
    largest = found.select("path", "length").orderBy(F.desc("length")).first()
    if largest is None:
        raise ValueError(f"{location}: expected a file with rows, found nothing but empty ones")
    if largest.length > LARGEST_FILE:
        raise ValueError(
            f"{largest.path}: expected a file of under 2 GiB, got {largest.length:,} bytes; "
            "split it, or write Parquet with types that Spark has"
        )
    contents = found.drop("modificationTime", "length")
    schemas = contents.mapInArrow(shipped(_schemas, format), "path string, schema binary")
    listed = [
        (path, pa.ipc.read_schema(pa.py_buffer(schema)))
        for path, schema in (sorted(schemas.collect()) if merge else schemas.take(1))
    ]
    common = stored.common_schema(listed) if merge else stored.for_spark(listed[0][1])
    added = [each for each in [*arrow_schema(contents)][2:] if each.name not in common.names]
    schema = pa.schema([*common, *added])
    result = from_arrow_schema(schema, prefer_timestamp_ntz=True)
    return contents.mapInArrow(shipped(_rows, format, schema, merge), result)


def _tables(format: str, contents: Contents) -> Iterator[tuple[str, pa.Table]]:
    for batch in contents:
        for i, path in enumerate(batch["path"].to_pylist()):
            table = stored.table_in(path, batch["content"][i].as_buffer(), format)
            for name in set(batch.schema.names[2:]) - set(table.column_names):
                table = table.append_column(name, pa.repeat(batch[name][i], len(table)))
            yield path, table


def _schemas(format: str, contents: Contents) -> Iterator[pa.RecordBatch]:
    for path, table in _tables(format, (each.select([0, 1]) for each in contents)):
        schema = table.schema.remove_metadata().serialize().to_pybytes()
        yield pa.RecordBatch.from_pydict({"path": [path], "schema": [schema]})


def _rows(
    format: str, schema: pa.Schema, merge: bool, contents: Contents
) -> Iterator[pa.RecordBatch]:
    for path, table in _tables(format, contents):
        if not merge and sorted(table.column_names) != sorted(schema.names):
            raise ValueError(f"{path}: expected columns {schema.names}, got {table.column_names}")
        for batch in chain.from_iterable(map(pieces, table.to_batches(_ROWS_A_BATCH))):
            yield from pieces(stored.conformed(batch, schema))  # it may have grown
