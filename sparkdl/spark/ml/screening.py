"""One column of the rows that a fit will not skip."""

from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.types import StructType

from sparkdl.data import Field
from sparkdl.data.reader import Reader
from sparkdl.spark.batches import bound, row_bytes
from sparkdl.spark.frames import arrow_schema
from sparkdl.spark.shipping import shipped


def screened(
    frame: DataFrame, names: Sequence[str], fields: Sequence[Field], wanted: str
) -> DataFrame:
    """`wanted`, of the rows that are valid in `fields`. The user knows the columns by `names`."""
    schema = pa.schema(zip(names, arrow_schema(frame).types, strict=True))
    bound(frame.sparkSession, row_bytes(schema, fields))
    position = names.index(wanted)
    body = shipped(_valid_values, names, fields, position)
    return frame.mapInArrow(body, StructType([frame.schema[position]]))


def _valid_values(
    names: Sequence[str], fields: Sequence[Field], position: int, batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    reader = None
    for batch in batches:
        named, start = pa.RecordBatch.from_arrays(batch.columns, list(names)), 0
        reader = reader or Reader(named.schema, fields, skip_invalid=True, ordered=False)
        for valid, _ in reader.read(named):
            yield batch.select([position]).slice(start, len(valid)).filter(pa.array(valid))
            start += len(valid)
