"""Which reader or writer a location needs."""

import os
import re
from collections import Counter
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import unquote

from pyspark.sql import DataFrame, SparkSession

from sparkdl.spark.resources import is_local
from sparkdl.spark.session import explained
from sparkdl.spark.sources import delta, disks, files
from sparkdl.spark.sources.arrow_ipc import read_arrow
from sparkdl.spark.sources.columns import ColumnSpec, as_text
from sparkdl.spark.sources.csv_output import as_cells
from sparkdl.spark.sources.csv_rows import CELLS, read_csv
from sparkdl.spark.sources.errors import SettingNeeded
from sparkdl.spark.sources.files import TABLE_PREFIX
from sparkdl.spark.sources.images import IMAGE_SUFFIXES, read_images
from sparkdl.spark.sources.spec import SourceSpec

_SUFFIXES = {
    "parquet": (".parquet", ".pq"),
    "arrow": (".arrow", ".arrows", ".feather", ".ipc"),
    "orc": (".orc",),
    "csv": (".csv", ".tsv"),
    "json": (".jsonl", ".ndjson", ".json"),
    "libsvm": (".libsvm", ".svm"),
    "images": IMAGE_SUFFIXES,
}
FORMATS = tuple(_SUFFIXES)
_WRITABLE = ("parquet", "orc", "json", "csv")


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
        "parquet": lambda: spark.read.parquet(path),
        "arrow": lambda: read_arrow(spark, location),
        "orc": lambda: spark.read.orc(path),
        "csv": lambda: read_csv(spark, source),
        "json": lambda: _read_json(spark, location),
        "libsvm": lambda: spark.read.load(path, "libsvm", None, **width),
        "images": lambda: read_images(spark, location),
    }
    return readers[source.format or _format_of_name(location) or _format_inside(spark, location)]()


def _read_json(spark: SparkSession, location: str) -> DataFrame:
    with explained(f"{location}: expected JSON Lines, one whole object on each line"):
        return spark.read.json(files.literal(location), mode="FAILFAST")


def _format_of_name(name: str) -> str | None:
    suffix = PurePosixPath(re.sub(r"\.(gz|bz2)$", "", name.lower())).suffix
    return next((format for format, suffixes in _SUFFIXES.items() if suffix in suffixes), None)


def _format_inside(spark: SparkSession, folder: str) -> str:
    names = files.listing(spark, folder).select("path").take(100)
    formats = Counter(filter(None, (_format_of_name(row.path) for row in names)))
    if not formats:
        raise SettingNeeded(
            f"{folder}: no file here has a name that tells its format",
            f"data.format to one of {', '.join(FORMATS)}",
        )
    return formats.most_common(1)[0][0]


def check_destination(location: str) -> str:
    """The format that `write` would use."""
    format = _format_of_name(location) or "parquet"
    if format not in _WRITABLE:
        raise ValueError(
            f"{location}: expected a name that ends in .parquet, .orc, .jsonl or .csv, "
            f'or "{TABLE_PREFIX}NAME"'
        )
    return format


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
            "sep": "\t" if ".tsv" in PurePosixPath(location.lower()).suffixes else ",",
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
