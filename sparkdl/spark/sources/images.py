"""A folder of images with a subfolder for each class."""

import warnings
from pathlib import Path
from urllib.parse import urlsplit

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from sparkdl._locations import is_uri
from sparkdl.files.formats import IMAGE_SUFFIXES
from sparkdl.spark.sources import files

# The names of the folders that hold a data set's parts, each in the order of preference.
TRAINING = ("train", "training")
VALIDATION = ("validation", "valid", "val", "dev", "test", "testing")

_ANY_CASE = (
    "*.{"
    + ",".join(
        "".join(f"[{letter}{letter.upper()}]" for letter in each[1:]) for each in IMAGE_SUFFIXES
    )
    + "}"
)
_UNREAD_SUFFIXES = (
    ".avif",
    ".dcm",
    ".dng",
    ".heic",
    ".heif",
    ".jfif",
    ".jp2",
    ".jxl",
    ".pgm",
    ".ppm",
)


def read_images(spark: SparkSession, folder: str) -> DataFrame:
    """Columns `path`, `features` (the encoded bytes) and `label` (null outside a subfolder)."""
    if not is_uri(folder):
        _warn_of_unread(Path(folder))
    label = F.get(_subfolders(folder), 1 if _parts(spark, folder) else 0)
    found = files.listing(spark, folder, _ANY_CASE)
    return found.select("path", F.col("content").alias("features"), label.alias("label"))


def divided(spark: SparkSession, folder: str) -> tuple[str, str | None]:
    """The folders of the training and the validation images, as in train/cat and test/cat."""
    parts = {name.lower(): f"{folder.rstrip('/')}/{name}" for name in _parts(spark, folder)}
    training = next((parts[name] for name in TRAINING if name in parts), folder)
    return training, next((parts[name] for name in VALIDATION if name in parts), None)


def _parts(spark: SparkSession, folder: str) -> list[str]:
    """The subfolders with classes of their own, if all subfolders are named as parts."""
    names = _subfolders(folder)
    rows = files.listing(spark, folder, _ANY_CASE).where(F.size(names) > 0)
    depths = rows.groupBy(names[0].alias("name")).agg(F.max(F.size(names)).alias("depth"))
    found = depths.take(len(TRAINING + VALIDATION) + 1)
    parts = [row.name for row in found if row.depth > 1]
    named = all(row.name.lower() in TRAINING + VALIDATION for row in found)
    return parts if named and any(name.lower() in TRAINING for name in parts) else []


def _subfolders(folder: str) -> Column:
    """The names between `folder` and a file."""
    root = folder.rstrip("/")
    if is_uri(folder):
        root = urlsplit(folder).path.rstrip("/") or urlsplit(folder).netloc
    inside = F.when(F.col("path").contains(root + "/"), F.substring_index("path", root + "/", -1))
    return F.regexp_extract_all(inside, F.lit("([^/]*)/"))


def _warn_of_unread(folder: Path) -> None:
    """Some cameras name their files `_DSC0001.JPG`."""
    hidden = other = None
    for path in folder.rglob("*"):
        suffix = path.suffix.lower()
        if path.name.startswith("_") and (suffix in IMAGE_SUFFIXES or path.is_dir()):
            hidden = hidden or path
        elif suffix in _UNREAD_SUFFIXES:
            other = other or path
    if hidden:
        warnings.warn(
            f"Spark passes over names that start with an underscore, such as {hidden}; "
            "rename them to have them read",
            stacklevel=2,
        )
    if other:
        warnings.warn(
            f"pictures such as {other} are passed over; save them as {', '.join(IMAGE_SUFFIXES)}",
            stacklevel=2,
        )
