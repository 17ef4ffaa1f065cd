"""A DataFrame's schema as Arrow's."""

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import to_arrow_type
from pyspark.sql.types import ArrayType, DataType, StructType, TimestampType, UserDefinedType


def arrow_schema(frame: DataFrame) -> pa.Schema:
    return pa.schema([(field.name, _arrow_type(field.dataType)) for field in frame.schema])


def _arrow_type(kind: DataType) -> pa.DataType:
    if isinstance(kind, UserDefinedType):
        return _arrow_type(kind.sqlType())
    if isinstance(kind, ArrayType):
        return pa.list_(_arrow_type(kind.elementType))
    if isinstance(kind, StructType):
        return pa.struct([(field.name, _arrow_type(field.dataType)) for field in kind])
    if isinstance(kind, TimestampType):
        return pa.timestamp("us", "UTC")
    try:
        return to_arrow_type(kind)
    except (TypeError, AssertionError):  # the latter for a timestamp inside a map
        # A column that Arrow cannot carry matters only if it is used.
        return pa.list_(pa.struct([(kind.simpleString(), pa.null())]))
