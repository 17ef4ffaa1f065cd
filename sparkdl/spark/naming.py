"""Referring to a DataFrame's columns whatever their names, and to a row by its values."""

import re
from collections import Counter
from collections.abc import Sequence

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import IntegralType, StringType

KEY_LENGTH = 200  # characters that a message can show
_LOOKS_LIKE_A_KEY = re.compile(r"(^|[\W_])(id|key|path|file|name|ur[il]|line|row)$", re.IGNORECASE)


def picked(
    frame: DataFrame, keys: Sequence[str], used: Sequence[str]
) -> tuple[DataFrame, list[Column]]:
    """The frame, and its columns of these names. Keys are cut to what a message can show.

    Spark confuses names that differ only in case, so a frame that has such is renamed.
    """
    names, texts = frame.columns, {name for name, kind in frame.dtypes if kind == "string"}
    spelled = ["`" + name.replace("`", "``") + "`" for name in names]
    if len(set(map(str.casefold, names))) < len(names):
        spelled = [f"_{i}" for i in range(len(names))]
        frame = frame.toDF(*spelled)
    spelling = dict(zip(names, spelled, strict=True))
    columns = {name: F.col(spelling[name]) for name in (*keys, *used)}
    columns |= {key: F.substring(columns[key], 1, KEY_LENGTH) for key in keys if key in texts}
    return frame, list(columns.values())


def numbered(frame: DataFrame) -> tuple[DataFrame, dict[str, str]]:
    """The frame under names that are safe in SQL, and each column's new name."""
    names = frame.columns
    numbers = [f"_{i}" for i in range(len(names))]
    return frame.toDF(*numbers), dict(zip(names, numbers, strict=True))


def narrowed(frame: DataFrame, used: Sequence[str]) -> tuple[DataFrame, list[str]]:
    """Only these columns, and their names in the frame's order. It needs no expression for each."""
    names, wanted = frame.columns, set(used)
    renamed = frame.toDF(*(f"_{i}" for i in range(len(names))))
    unused = [f"_{i}" for i, name in enumerate(names) if name not in wanted]
    return renamed.drop(*unused) if unused else renamed, [x for x in names if x in wanted]


def key_columns(frame: DataFrame, used: Sequence[str]) -> list[str]:
    """A column or two beside those `used`, for an error to say which row it means."""
    simple = [f.name for f in frame.schema if isinstance(f.dataType, IntegralType | StringType)]
    counts = Counter([*frame.columns, *used])
    others = [name for name in simple if counts[name] == 1]
    return [name for name in others if _LOOKS_LIKE_A_KEY.search(name)][:2] or others[:1]
