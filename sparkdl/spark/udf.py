"""A function of Arrow arrays as a Spark UDF.

Only a UDF's arguments leave the JVM, so a row's other columns may have any type, and Spark can
still prune and filter them. Before Spark 4.1 the arguments arrive by way of pandas.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pandas as pd  # type: ignore[import-untyped,unused-ignore]
import pyarrow as pa
from pyspark.sql import SparkSession
from pyspark.sql.pandas import functions as udfs
from pyspark.sql.types import StructType

from sparkdl.spark.batches import pieces
from sparkdl.spark.shipping import shipped

Body = Callable[[Iterator[Sequence[pa.Array]]], Iterator[list[pa.Array]]]


def vectorized(spark: SparkSession, body: Body, results: StructType) -> Any:
    """`body` gives an array for each of `results`. The UDF gives the only one, or their struct."""
    on_server = tuple(map(int, spark.version.split(".")[:2]))
    make: Any
    if hasattr(udfs, "arrow_udf") and on_server >= (4, 1):
        make, run, given, returned = udfs.arrow_udf, _on_arrow, pa.Array, pa.Array
    else:
        make, run, given = udfs.pandas_udf, _on_pandas, pd.Series
        returned = pd.DataFrame if len(results) > 1 else pd.Series
    call = shipped(run, body, results.names)

    def predict(batches: Any) -> Any:
        try:
            yield from call(batches)
        except ValueError as error:
            if type(error).__name__ != "DataError":  # by name: an executor may lack our package
                raise
            # Spark shows the traceback, and its logs and the jobs keep one line of the message.
            raise ValueError(str(error).replace("\n  ", ", ")) from None

    predict.__annotations__ = {"batches": Iterator[given], "return": Iterator[returned]}  # type: ignore[valid-type]
    return make(predict, results if len(results) > 1 else results[0].dataType)


def _on_arrow(body: Body, names: list[str], batches: Iterator[Any]) -> Iterator[pa.Array]:
    for results in _in_pieces(body(map(_arguments, batches)), names):
        yield pa.StructArray.from_arrays(results, names) if names[1:] else results[0]


def _on_pandas(body: Body, names: list[str], batches: Iterator[Any]) -> Iterator[Any]:
    arguments = ([_from_pandas(each) for each in _arguments(batch)] for batch in batches)
    for results in _in_pieces(body(arguments), names):
        columns = [result.to_pandas(integer_object_nulls=True) for result in results]
        yield pd.DataFrame(dict(zip(names, columns, strict=True))) if names[1:] else columns[0]


def _in_pieces(results: Iterator[list[pa.Array]], names: list[str]) -> Iterator[list[pa.Array]]:
    for arrays in results:
        yield from (piece.columns for piece in pieces(pa.record_batch(arrays, names)))


def _arguments(batch: Any) -> tuple[Any, ...]:
    return batch if isinstance(batch, tuple) else (batch,)


def _from_pandas(column: Any) -> pa.Array:
    """pandas has made NaN of each null among numbers. Either makes its row invalid."""
    if isinstance(column, pd.DataFrame):  # a vector or an image, whose lone numbers are integers
        return _struct(column)
    if column.dtype != object:
        return pa.array(column, from_pandas=False)
    first = next((value for value in column if value is not None), None)
    if hasattr(first, "toArray"):
        return pa.array([None if each is None else _members(each) for each in column], _VECTOR)
    return pa.array(column.to_numpy())


def _struct(frame: Any) -> pa.Array:
    null = frame.isna().all(axis=1).to_numpy()
    if null.all():
        return pa.nulls(len(frame))
    members = [
        pa.array(each.to_numpy(), _TYPES.get(name), each.isna().to_numpy())
        for name, each in frame.items()
    ]
    return pa.StructArray.from_arrays(members, list(frame), mask=pa.array(null))


_VECTOR = pa.struct(
    [
        ("type", pa.int8()),
        ("size", pa.int32()),
        ("indices", pa.list_(pa.int32())),
        ("values", pa.list_(pa.float64())),
    ]
)


_TYPES = {"indices": _VECTOR.field("indices").type}  # which dense rows alone would not reveal


def _members(vector: Any) -> tuple[Any, ...]:
    if hasattr(vector, "indices"):
        return 0, vector.size, vector.indices, vector.values
    return 1, None, None, vector.values
