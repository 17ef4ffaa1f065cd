"""`predict` for a DataFrame."""

from collections.abc import Iterable, Iterator, Sequence
from operator import itemgetter
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import types as T
from pyspark.sql.pandas.types import from_arrow_type

from sparkdl.data import Field, check_schema
from sparkdl.data.table_readers import unseen_in
from sparkdl.model import Model, state_of
from sparkdl.model.state import State
from sparkdl.spark.naming import narrowed
from sparkdl.spark.schemas import arrow_schema
from sparkdl.spark.scoring import Features, scored
from sparkdl.spark.shipping import shipped
from sparkdl.tabular.predictions import Predictions
from sparkdl.training.inputs.fields import input_fields


def predicted(state: State, data: DataFrame, features: Features, handle_invalid: str) -> DataFrame:
    head = Predictions.of(state)
    results = result_types(head, state)
    added: dict[str, Any] = {x: itemgetter(x) if head.names[1:] else _itself for x in head.names}
    return scored(head.reading(state), data, features, handle_invalid, head, results, added)


def result_types(head: Predictions, state: State) -> T.StructType:
    pairs = zip(head.names, head.empty(state), strict=True)
    return T.StructType([T.StructField(name, from_arrow_type(x.type)) for name, x in pairs])


def unseen(model: Model, data: DataFrame) -> dict[str, int]:
    """For each column, the rows with a category that training did not have. It runs a job."""
    description = state_of(model).description
    fields = input_fields(description, description.features) if description.encodings else []
    fields = [field for field in fields if field.encoding and field.encoding.categories]
    if not fields:
        return {}
    check_schema(arrow_schema(data), fields)
    rows, names = narrowed(data, [name for field in fields for name in field.columns])
    counts = rows.mapInArrow(shipped(_unseen, fields, names), "name string, rows long")
    return {row[0]: row[1] for row in counts.groupBy("name").sum("rows").collect()}


def _unseen(
    fields: Sequence[Field], names: Sequence[str], batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        if found := unseen_in(pa.Table.from_arrays(batch.columns, list(names)), fields):
            yield pa.RecordBatch.from_pydict({"name": [*found], "rows": [*found.values()]})


def _itself(result: object) -> object:
    return result
