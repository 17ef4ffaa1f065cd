"""Files and tables as DataFrames. Executors read the rows; the driver sees a few at most."""

from sparkdl.spark.sources.columns import Columns, split
from sparkdl.spark.sources.csv_layout import CsvOptions
from sparkdl.spark.sources.csv_rows import as_written
from sparkdl.spark.sources.formats import FORMATS, check_destination, read, write
from sparkdl.spark.sources.source import Source

__all__ = [
    "FORMATS",
    "Columns",
    "CsvOptions",
    "Source",
    "as_written",
    "check_destination",
    "read",
    "split",
    "write",
]
