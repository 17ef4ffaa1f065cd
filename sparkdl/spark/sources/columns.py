"""A DataFrame's columns by their exact names, and the share of its rows that is held out."""

from collections.abc import Sequence

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import FractionalType

from sparkdl.files.columns import ColumnSpec
from sparkdl.files.split import BUCKETS, salt


def column(name: str) -> Column:
    """The column of exactly this name: unquoted, a dot would reach into a struct."""
    return F.col("`" + name.replace("`", "``") + "`")


def as_text(frame: DataFrame, name: str) -> DataFrame:
    """Writes a column's values as text, whole numbers without a point."""
    value = column(name)
    text = value.cast("string")
    if isinstance(frame.schema[name].dataType, FractionalType):
        whole = (value % 1 == 0) & (F.abs(value) < 2**62)  # Spark writes ten million as 1.0E7
        text = F.when(whole, value.cast("long").cast("string")).when(~F.isnan(value), text)
    return frame.withColumn(name, text)


def without_gaps(frame: DataFrame, names: Sequence[str]) -> DataFrame:
    for name in names:
        frame = frame.where(column(name).isNotNull())
    return frame


def split(
    frame: DataFrame, columns: ColumnSpec, fraction: float, seed: int
) -> tuple[DataFrame, DataFrame]:
    """Training and validation rows.

    A row's side depends only on its features and the seed. So it survives another order, other
    partitions and added rows, and copies of one row never sit on both sides.
    """
    digest = F.xxhash64(F.lit(salt(seed)), *map(column, columns.features))
    held_out = F.pmod(digest, F.lit(BUCKETS)) < round(fraction * BUCKETS)
    return frame.where(~held_out), frame.where(held_out)
