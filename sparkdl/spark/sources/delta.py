"""Delta tables. Their Parquet files include deleted rows, and only their logs tell which."""

import re
from contextlib import suppress

from py4j.protocol import Py4JJavaError
from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import DataFrame, SparkSession

from sparkdl.spark.session import explained
from sparkdl.spark.sources import files

LOG = "_delta_log"

# A path that ends in a partition's folder, such as day=1, or in a pattern.
_PART = re.compile(r"(.*[^/])/[^/]*[=*?\[{][^/]*/*")


def is_delta(spark: SparkSession, location: str) -> bool:
    """Asks Spark, whose file systems and credentials this process may not have."""
    # As a pattern, since HDFS takes a name below a plain file for a breach of its permissions.
    log = f"{files.literal(location).rstrip('/')}/[_]delta_log"
    try:
        # Twice, since Spark logs a stack trace for a lone path that is absent.
        return bool(spark.read.load([log, log], "binaryFile", recursiveFileLookup=True).columns)
    except AnalysisException:
        return False


def read_delta(spark: SparkSession, location: str) -> DataFrame:
    with explained(
        f"{location} is a Delta table, whose files include deleted rows. Give Spark Delta Lake's "
        'package and settings, or read it through the catalog, as "table:NAME". Spark says'
    ):
        frame = spark.read.load(files.addressed(location), "delta")
        return frame.toDF(*frame.columns)  # Spark Connect would not look until later


def refuse_part_of_delta(spark: SparkSession, location: str) -> None:
    folder = location
    while part := _PART.fullmatch(folder):
        folder = part[1]
        with suppress(PySparkException, Py4JJavaError):  # One may be let into a partition alone.
            if is_delta(spark, folder):
                raise ValueError(
                    f"{location} is part of a Delta table, whose files include deleted rows; "
                    f"name the whole table, {folder}"
                )
