"""Whole files through Spark's own file systems, which a Connect client may not be able to reach."""

import os
import re

from pyspark.sql import DataFrame, SparkSession

from sparkdl._locations import is_uri
from sparkdl.files.formats import TABLE_PREFIX


def local_path(location: str) -> str | None:
    """Where on its own disk Spark will look, if it does. Hadoop decodes no %20 in a URI."""
    if uri := re.fullmatch("file:(?://[^/]*)?(.*)", location, re.IGNORECASE | re.DOTALL):
        return uri[1]
    return None if is_uri(location) or location.startswith(TABLE_PREFIX) else location


def addressed(location: str) -> str:
    """Spark would look for a bare path in the cluster's default file system, such as HDFS."""
    return f"file:{location}" if os.path.isabs(location) else location


def literal(location: str) -> str:
    """Spark reads every path as a pattern, so a real name such as `data [2]` needs escaping."""
    return escaped(location) if os.path.exists(local_path(location) or "") else addressed(location)


def escaped(location: str) -> str:
    return addressed(re.sub(r"[\\*?\[\]{}]", r"\\\g<0>", location))


def listing(spark: SparkSession, location: str, pattern: str = "*") -> DataFrame:
    """A row for each file at any depth: path, length, and content, which is read only if used."""
    return spark.read.load(
        literal(location), "binaryFile", recursiveFileLookup=True, pathGlobFilter=pattern
    )
