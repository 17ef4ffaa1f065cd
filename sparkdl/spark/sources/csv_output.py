"""A DataFrame as the cells of a CSV file."""

import re

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, DataType, MapType, StringType, StructType, UserDefinedType

from sparkdl.spark.sources.columns import column
from sparkdl.spark.sources.csv_layout import number_pattern

_NUMBER = "|".join(number_pattern(mark).strip("^$") for mark in ".,")
# The start of text that a spreadsheet would run. Some take the full-width signs too.
_FORMULA = f"^(?=\\s*[-+=@\uff0d\uff0b\uff1d\uff20])(?!\\s*(?:{_NUMBER})%?\\s*$)"


def as_cells(frame: DataFrame, escape_formulas: bool) -> DataFrame:
    """`escape_formulas` puts an apostrophe before such text, in the header as well."""
    cells = []
    for each in frame.schema:
        name, cell = each.name, _flattened(column(each.name), each.dataType)
        if escape_formulas:
            name = re.sub(_FORMULA, "'", name)
            if isinstance(each.dataType, StringType | UserDefinedType):
                cell = F.regexp_replace(cell, _FORMULA, "'")
        cells.append(cell.alias(name))
    return frame.select(*cells)


def _flattened(cell: Column, kind: DataType) -> Column:
    """A cell holds no structure, so arrays and vectors go in as JSON."""
    if isinstance(kind, ArrayType | MapType | StructType | UserDefinedType):
        # to_json takes a vector only as a struct's field.
        return F.get_json_object(F.to_json(F.struct(cell.alias("value"))), "$.value")
    return F.hex(cell) if kind.typeName() == "binary" else cell
