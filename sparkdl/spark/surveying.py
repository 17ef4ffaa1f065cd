"""A survey of a DataFrame: each task makes its own, and one more task merges them."""

import itertools
import pickle
from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkdl.data import DataError
from sparkdl.data.survey import Survey
from sparkdl.spark.batches import bounded
from sparkdl.spark.naming import narrowed
from sparkdl.spark.shipping import explain_absence, shipped

# A survey may take tens of megabytes. Spark 3.5 puts 10,000 rows in a batch whatever their size,
# and fails at 2 GiB, so a survey travels as rows of this many bytes.
_PIECE = 2**14
_RESULT = "place long, piece binary"


def surveyed(frame: DataFrame, empty: Survey) -> Survey:
    rows, names = narrowed(frame, empty.columns)
    surveys = rows.mapInArrow(shipped(_of_rows, empty, names), _RESULT)
    pieces = surveys.withColumn("task", F.spark_partition_id()).repartition(1)
    try:
        with bounded(frame.sparkSession, 8 * len(names)):
            found = (
                pieces.sortWithinPartitions("task", "place")
                .mapInArrow(shipped(_merged), _RESULT)
                .collect()
            )
    except Exception as error:
        explain_absence(error)
        raise
    result = _joined(row.piece for row in found) if found else empty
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
    yield _pieces(fault or survey)


def _merged(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    whole, rows = None, (row for batch in batches for row in batch.to_pylist())
    for _, own in itertools.groupby(rows, lambda row: row["task"]):
        part = _joined(row["piece"] for row in own)
        if isinstance(whole, Survey) and isinstance(part, Survey):
            whole.merge(part)
        elif not isinstance(whole, DataError):
            whole = part
    if whole is not None:
        yield _pieces(whole)


def _pieces(result: Survey | DataError) -> pa.RecordBatch:
    data = pickle.dumps(result)
    places = list(range(0, len(data), _PIECE))
    return pa.RecordBatch.from_pydict(
        {"place": places, "piece": [data[i : i + _PIECE] for i in places]}
    )


def _joined(pieces: Iterable[bytes]) -> Survey | DataError:
    result: Survey | DataError = pickle.loads(b"".join(pieces))
    return result
