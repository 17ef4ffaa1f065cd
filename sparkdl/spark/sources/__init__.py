"""Files and tables as DataFrames. Executors read the rows; the driver sees a few at most."""

from sparkdl.files.columns import ColumnSpec
from sparkdl.files.spec import CsvOptions, SourceSpec
from sparkdl.spark.sources.columns import split, without_gaps
from sparkdl.spark.sources.csv_files import as_written
from sparkdl.spark.sources.formats import parts_of, read, write

__all__ = [
    "ColumnSpec",
    "CsvOptions",
    "SourceSpec",
    "as_written",
    "parts_of",
    "read",
    "split",
    "without_gaps",
    "write",
]
