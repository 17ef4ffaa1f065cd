"""Which reader or writer a location needs."""

import os
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from sparkdl.files.columns import ColumnSpec
from sparkdl.files.csv_reading import CELLS
from sparkdl.files.errors import SettingNeeded
from sparkdl.files.formats import (
    FORMATS,
    TABLE_PREFIX,
    check_destination,
    delimiter_of,
    format_of_name,
    format_of_source,
)
from sparkdl.files.spec import SourceSpec
from sparkdl.spark.resources import is_local
from sparkdl.spark.session import explained
from sparkdl.spark.sources import delta, disks, files
from sparkdl.spark.sources.arrow_files import read_with_arrow
from sparkdl.spark.sources.columns import as_text
from sparkdl.spark.sources.csv_files import read_csv
from sparkdl.spark.sources.csv_output import as_cells
from sparkdl.spark.sources.images import divided, read_images


def read(spark: SparkSession, source: SourceSpec) -> tuple[DataFrame, ColumnSpec]:
    """All of the source's columns, and the wanted ones as it spells them."""
    with explained(f"cannot read {source.location}"):
        frame = _open(spark, source)
        if not frame.columns:
            raise ValueError(f"{source.location}: expected rows, got an empty file")
        columns = source.columns.among(frame.columns, (*source.unused, CELLS))
        for label in columns.labels if source.label_as_text else ():
            frame = as_text(frame, label)
    return frame, columns


def _open(spark: SparkSession, source: SourceSpec) -> DataFrame:
    location = source.location
    if location.startswith(TABLE_PREFIX):
        return spark.read.table(location.removeprefix(TABLE_PREFIX))
    if on_disk := disks.path_on_a_cluster(spark, location):
        disks.check_readable(spark, on_disk)
    if delta.is_delta(spark, location):
        return delta.read_delta(spark, location)
    delta.refuse_part_of_delta(spark, location)
    path = files.literal(location)
    width = {} if source.width is None else {"numFeatures": source.width}
    readers: dict[str, Callable[[], DataFrame]] = {
        "parquet": lambda: _read_parquet(spark, source),
        "arrow": lambda: read_with_arrow(spark, location, "arrow", source.all_rows),
        "orc": lambda: spark.read.orc(path),
        "csv": lambda: read_csv(spark, source),
        "json": lambda: _read_json(spark, location),
        "libsvm": lambda: spark.read.load(path, "libsvm", None, **width),
        "images": lambda: read_images(spark, location),
    }
    return readers[_format_of(spark, source)]()


def parts_of(spark: SparkSession, source: SourceSpec) -> tuple[str, str | None]:
    """Where the training rows are, and the validation rows if the source has its own."""
    location = source.location
    with suppress(SettingNeeded, PySparkException, Py4JJavaError):  # Reading will explain these.
        if not location.startswith(TABLE_PREFIX) and _format_of(spark, source) == "images":
            return divided(spark, location)
    return location, None


def _format_of(spark: SparkSession, source: SourceSpec) -> str:
    location = source.location
    return source.format or format_of_source(location) or _format_inside(spark, location)


def _read_parquet(spark: SparkSession, source: SourceSpec) -> DataFrame:
    """Spark refuses nanoseconds, half floats, and a column whose type differs between files."""
    try:
        frame = spark.read.parquet(
            files.literal(source.location), mergeSchema=source.all_rows or None
        )
        return frame.toDF(*frame.columns)  # Spark Connect would not look until later
    except (PySparkException, Py4JJavaError):
        return read_with_arrow(spark, source.location, "parquet", merge=True)


def _read_json(spark: SparkSession, location: str) -> DataFrame:
    path = files.literal(location)
    first = (
        spark.read.text(path).where(F.col("value").rlike(r"\S")).select(F.substring("value", 1, 99))
    )
    is_array = any(row[0].lstrip("\ufeff \t").startswith("[") for row in first.take(1))
    with explained(f"{location}: expected an object on each line, or one array of objects"):
        return spark.read.json(path, mode="FAILFAST", multiLine=is_array)


def _format_inside(spark: SparkSession, folder: str) -> str:
    names = files.listing(spark, folder).select("path").take(100)
    formats = Counter(filter(None, (format_of_name(row.path) for row in names)))
    if not formats:
        raise SettingNeeded(
            f"{folder}: no file here has a name that tells its format",
            f"data.format to one of {', '.join(FORMATS)}",
        )
    return formats.most_common(1)[0][0]


def write(frame: DataFrame, location: str, overwrite: bool, escape_formulas: bool = True) -> None:
    """Executors write a folder of files in the format that its name tells, or a catalog table."""
    mode = "overwrite" if overwrite else "error"  # Connect knows no other name for it
    with explained(f"cannot write {location}"):
        if location.startswith(TABLE_PREFIX):
            _write_table(frame, location, mode)
        else:
            _write_folder(frame, location, mode, escape_formulas)


def _write_table(frame: DataFrame, location: str, mode: str) -> None:
    spark, name = frame.sparkSession, location.removeprefix(TABLE_PREFIX)
    warehouse = None
    if not is_local(spark):  # Without a metastore, tables are in the driver's working directory.
        database = spark.catalog.getDatabase(
            name.rpartition(".")[0] or spark.catalog.currentDatabase()
        )
        warehouse = files.local_path(unquote(database.locationUri or ""))
    with disks.guarded(frame, location, warehouse, lambda: spark.read.table(name)):
        frame.write.saveAsTable(name, mode=mode)


def _write_folder(frame: DataFrame, location: str, mode: str, escape_formulas: bool) -> None:
    spark, format = frame.sparkSession, check_destination(location)
    options: dict[str, Any] = {}
    if format == "csv":
        frame = as_cells(frame, escape_formulas)
        options = {
            "sep": delimiter_of(location),
            "header": True,
            "escape": '"',
            "ignoreLeadingWhiteSpace": False,
            "ignoreTrailingWhiteSpace": False,
        }

    def written() -> DataFrame:
        reader = spark.read.options(**options, multiLine=format == "csv")
        return reader.load(files.escaped(location), format, "unread string")

    path = disks.path_on_a_cluster(spark, location)
    with disks.guarded(frame, location, path and os.path.dirname(path.rstrip("/")), written):
        frame.write.save(files.addressed(location), format, mode, **options)
