"""A survey of a DataFrame: each task makes its own, and one more task merges them."""

import pickle
from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa
from pyspark.sql import DataFrame

from sparkdl.data import DataError
from sparkdl.data.survey import Survey
from sparkdl.spark.batches import bounded
from sparkdl.spark.naming import narrowed
from sparkdl.spark.shipping import explain_absence, shipped

_RESULT = "survey binary"


def surveyed(frame: DataFrame, empty: Survey) -> Survey:
    rows, names = narrowed(frame, empty.columns)
    surveys = rows.mapInArrow(shipped(_of_rows, empty, names), _RESULT)
    try:
        with bounded(frame.sparkSession, 8 * len(names)):
            found = surveys.repartition(1).mapInArrow(shipped(_merged), _RESULT).collect()
    except Exception as error:
        explain_absence(error)
        raise
    result: Survey | DataError = pickle.loads(found[0][0]) if found else empty
    if isinstance(result, DataError):
        raise result
    return result


def _of_rows(
    survey: Survey, names: Sequence[str], batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    """A fault comes as a row, so that Spark does not try again."""
    fault = None
    for batch in batches:
        try:
            if not fault:
                survey.add(pa.RecordBatch.from_arrays(batch.columns, list(names)))
        except DataError as error:
            fault = error
    yield _row(fault or survey)


def _merged(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    whole = None
    for part in (pickle.loads(cell.as_py()) for batch in batches for cell in batch.column(0)):
        if isinstance(whole, Survey) and isinstance(part, Survey):
            whole.merge(part)
        elif not isinstance(whole, DataError):
            whole = part
    if whole is not None:
        yield _row(whole)


def _row(result: Survey | DataError) -> pa.RecordBatch:
    return pa.RecordBatch.from_pydict({"survey": [pickle.dumps(result)]})
