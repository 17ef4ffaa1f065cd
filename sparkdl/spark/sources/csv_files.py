"""CSV files. Spark splits them into cells of text, and `sparkdl.files` gives those their types."""

import codecs
import pickle
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import StringType, StructField, StructType

from sparkdl.files.csv_layout import HEAD_LINES, Layout, find_layout
from sparkdl.files.csv_reading import CELLS, Batches, CsvReading, located
from sparkdl.files.spec import SourceSpec
from sparkdl.spark.batches import bound
from sparkdl.spark.shipping import shipped
from sparkdl.spark.sources import files

HEAD_BYTES = 2**20
LONGEST_CELL = 2**17  # characters


def read_csv(spark: SparkSession, source: SourceSpec) -> DataFrame:
    path = files.literal(source.location)
    lines = spark.read.text(path, lineSep="\n")
    with located(source.location):
        layout, first_rows = find_layout(head := _head(lines), source, lines.columns[1:])
    bound(spark, max(map(len, head.splitlines())) + 4 * len(layout.header))  # with the offsets
    cells = _cells(spark, path, layout)
    reading = CsvReading.of(source, layout, first_rows, partial(_scan, cells))
    return cells.mapInArrow(shipped(reading.typed), from_arrow_schema(reading.schema))


def as_written(frame: DataFrame) -> DataFrame:
    """Puts back the cells that `keep_cells` kept, so that 00123 does not come out as 123.0."""
    if CELLS not in frame.columns:
        return frame
    names, count = frame.columns, frame.columns.index(CELLS)
    numbered = frame.toDF(*(f"c{i}" for i in range(len(names))))  # names may differ only in case
    added = numbered.columns[count + 1 :]
    return numbered.select(f"c{count}.*", *added).toDF(*names[:count], *names[count + 1 :])


def _head(lines: DataFrame) -> bytes:
    """The first whole lines of one file, undecoded."""
    line = F.substring(F.col("value").cast("binary"), 1, HEAD_BYTES + 1).alias("line")
    rows = lines.select(line, "_metadata.file_path").take(HEAD_LINES)
    head = b"\n".join(row.line for row in rows if row.file_path == rows[0].file_path)
    if len(head) > HEAD_BYTES:
        head = head[: max(head.rfind(end, 0, HEAD_BYTES) for end in (b"\n", b"\r")) + 1]
        if not head:
            raise ValueError(f"expected lines of at most {HEAD_BYTES:,} bytes, got a longer one")
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return head[: len(head) // 2 * 2]  # A cut at a line feed's byte can halve a character.
    return head


def _cells(spark: SparkSession, path: str, layout: Layout) -> DataFrame:
    """The batches of text that `TextRows` takes."""
    encoding = codecs.lookup(layout.encoding).name
    if not encoding.startswith("utf"):
        spark.conf.set("spark.sql.legacy.javaCharsets", "true")  # Spark 4 knows only a few without
    # Spark can share one file among tasks only if each line feed's byte ends a row.
    whole_files = encoding.startswith(("utf-16", "utf-32")) or _rows_span_lines(spark, path)
    names = [f"c{i}" for i in range(len(layout.header) + 1)]
    rows = spark.read.csv(
        path,
        StructType([StructField(name, StringType()) for name in names]),
        sep=layout.delimiter,
        encoding=encoding.removesuffix("-sig") if encoding.startswith("utf") else layout.encoding,
        escape=layout.escape,
        multiLine=whole_files,
        # Or Spark would hold every row to the first one's CR LF, which appended rows may lack.
        lineSep="\n" if whole_files and layout.windows else None,
        ignoreLeadingWhiteSpace=True,
        ignoreTrailingWhiteSpace=True,
        maxCharsPerColumn=LONGEST_CELL,
        mode="PERMISSIVE",
    )
    file = F.col("_metadata")
    goes_on = file.file_block_start + file.file_block_length < file.file_size
    return rows.select(*names, "_metadata.file_path", goes_on.alias("goes_on"))


def _rows_span_lines(spark: SparkSession, path: str) -> bool:
    """Whether any line of any file leaves a quote open."""
    return not spark.read.text(path).where(F.regexp_count("value", F.lit('"')) % 2 == 1).isEmpty()


def _scan(cells: DataFrame, function: Callable[[Batches], Any]) -> Iterator[Any]:
    for row in cells.mapInArrow(shipped(_result, function), "result binary").collect():
        yield pickle.loads(row.result)


def _result(function: Callable[[Batches], Any], batches: Batches) -> Iterator[pa.RecordBatch]:
    yield pa.RecordBatch.from_pydict({"result": [pickle.dumps(function(batches))]})
