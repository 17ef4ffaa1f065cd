"""A DataFrame as the cells of a CSV file."""

import re

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, DataType, MapType, StringType, StructType, UserDefinedType

from sparkdl.files.output import FORMULA
from sparkdl.spark.sources.columns import column


def as_cells(frame: DataFrame, escape_formulas: bool) -> DataFrame:
    """`escape_formulas` puts an apostrophe before such text, in the header as well."""
    cells = []
    for each in frame.schema:
        name, cell = each.name, _flattened(column(each.name), each.dataType)
        if escape_formulas:
            name = re.sub(FORMULA, "'", name)
            if isinstance(each.dataType, StringType | UserDefinedType):
                cell = F.regexp_replace(cell, FORMULA, "'")
        cells.append(cell.alias(name))
    return frame.select(*cells)


def _flattened(cell: Column, kind: DataType) -> Column:
    """A cell holds no structure, so arrays and vectors go in as JSON."""
    if isinstance(kind, ArrayType | MapType | StructType | UserDefinedType):
        # to_json takes a vector only as a struct's field.
        return F.get_json_object(F.to_json(F.struct(cell.alias("value"))), "$.value")
    return F.hex(cell) if kind.typeName() == "binary" else cell
