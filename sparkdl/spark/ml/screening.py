"""The rows that a fit will not skip."""

from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.types import StructType

from sparkdl.data import Field
from sparkdl.data.reader import Reader
from sparkdl.spark.batches import bound, row_bytes
from sparkdl.spark.schemas import arrow_schema
from sparkdl.spark.shipping import shipped


def screened(
    frame: DataFrame, names: Sequence[str], fields: Sequence[Field], wanted: Sequence[str]
) -> DataFrame:
    """`wanted`, of the rows that `fields` keep. The user knows the columns by `names`."""
    schema = pa.schema(zip(names, arrow_schema(frame).types, strict=True))
    bound(frame.sparkSession, row_bytes(schema, fields))
    positions = sorted(set(map(names.index, wanted)))
    body = shipped(_valid_values, names, fields, positions)
    return frame.mapInArrow(body, StructType([frame.schema[i] for i in positions]))


def _valid_values(
    names: Sequence[str],
    fields: Sequence[Field],
    positions: list[int],
    batches: Iterable[pa.RecordBatch],
) -> Iterator[pa.RecordBatch]:
    reader = None
    for batch in batches:
        named, start = pa.RecordBatch.from_arrays(batch.columns, list(names)), 0
        reader = reader or Reader(named.schema, fields, skip_invalid=True, ordered=False)
        for valid, _ in reader.read(named):
            yield batch.select(positions).slice(start, len(valid)).filter(pa.array(valid))
            start += len(valid)
