"""The shape of a DataFrame's rows, judged from a sample that stays on an executor."""

import json
from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa
from pyspark.sql import DataFrame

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
