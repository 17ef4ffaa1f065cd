"""Samples of a DataFrame's rows: for their shape, which an executor judges, or for the driver."""

import json
from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkdl.data import DataError, row_shape
from sparkdl.graph import Shape
from sparkdl.spark.batches import bounded, image_bytes
from sparkdl.spark.schemas import arrow_schema
from sparkdl.spark.shipping import explain_absence, shipped

SAMPLE = 100

Groups = Sequence[Sequence[str]]


def sampled_shapes(frame: DataFrame, names: Sequence[str], groups: Groups) -> list[Shape]:
    """The commonest shape of each group of joined columns. The user knows them by `names`."""
    try:
        # Null rows may all come first. If there are no others, one of them explains the error.
        for rows in frame.dropna(), frame:
            sample = rows.limit(SAMPLE).mapInArrow(
                shipped(_measure, names, groups), "result string"
            )
            with bounded(frame.sparkSession, image_bytes(arrow_schema(frame).types)):
                if found := sample.collect():
                    break
    except Exception as error:
        explain_absence(error)
        raise
    result = json.loads(found[0][0]) if found else "the training data is empty"
    if isinstance(result, str):
        raise DataError(result)
    return list(map(tuple, result))


def sampled_rows(frame: DataFrame, most: int) -> pa.Table:
    return collected(frame.orderBy(F.rand(0)).limit(most))


def collected(frame: DataFrame) -> pa.Table:
    """As Arrow, the way that a task would get them. Spark 3.5 has no `toArrow`."""
    sample = frame.mapInArrow(shipped(_streams), "stream binary")
    try:
        with bounded(frame.sparkSession, image_bytes(arrow_schema(frame).types)):
            tables = [pa.ipc.open_stream(row[0]).read_all() for row in sample.collect()]
    except Exception as error:
        explain_absence(error)
        raise
    return pa.concat_tables(tables) if tables else arrow_schema(frame).empty_table()


def _streams(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, batch.schema) as writer:
            writer.write_batch(batch)
        yield pa.RecordBatch.from_pydict({"stream": [sink.getvalue().to_pybytes()]})


def _measure(
    names: Sequence[str], groups: Groups, batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    """A fault comes as a row, so that Spark does not try again."""
    for batch in [each for i, each in enumerate(batches) if not i]:  # the rest are read and dropped
        named = pa.RecordBatch.from_arrays(batch.columns, list(names))
        try:
            result: object = [row_shape(named, group) for group in groups]
        except DataError as error:
            result = str(error)
        yield pa.RecordBatch.from_pydict({"result": [json.dumps(result)]})
