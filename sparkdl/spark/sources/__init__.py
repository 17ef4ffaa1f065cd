"""Files and tables as DataFrames. Executors read the rows; the driver sees a few at most."""

from sparkdl.spark.sources.columns import ColumnSpec, split
from sparkdl.spark.sources.csv_layout import CsvOptions
from sparkdl.spark.sources.csv_rows import as_written
from sparkdl.spark.sources.formats import FORMATS, check_destination, read, write
from sparkdl.spark.sources.spec import SourceSpec

__all__ = [
    "FORMATS",
    "ColumnSpec",
    "CsvOptions",
    "SourceSpec",
    "as_written",
    "check_destination",
    "read",
    "split",
    "write",
]
