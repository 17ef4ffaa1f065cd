"""A folder of images with a subfolder for each class."""

import warnings
from pathlib import Path
from urllib.parse import urlsplit

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from sparkdl._locations import is_uri
from sparkdl.spark.sources import files

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png")
_ANY_CASE = "*.{[jJ][pP][gG],[jJ][pP][eE][gG],[pP][nN][gG]}"


def read_images(spark: SparkSession, folder: str) -> DataFrame:
    """Columns `path`, `features` (the encoded bytes) and `label` (null outside a subfolder)."""
    if is_uri(folder):
        root = urlsplit(folder).path.rstrip("/") or urlsplit(folder).netloc
    else:
        root = folder.rstrip("/")
        _warn_of_hidden(Path(folder))
    inside = F.substring_index("path", root + "/", -1)
    in_subfolder = F.col("path").contains(root + "/") & inside.contains("/")
    label = F.when(in_subfolder, F.substring_index(inside, "/", 1))
    found = files.listing(spark, folder, _ANY_CASE)
    return found.select("path", F.col("content").alias("features"), label.alias("label"))


def _warn_of_hidden(folder: Path) -> None:
    """Some cameras name their files `_DSC0001.JPG`."""
    for path in folder.rglob("_*"):
        if path.is_dir() or path.suffix.lower() in IMAGE_SUFFIXES:
            warnings.warn(
                f"Spark passes over names that start with an underscore, such as {path}; "
                "rename them to have them read",
                stacklevel=2,
            )
            return
