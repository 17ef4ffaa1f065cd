"""Referring to a DataFrame's columns whatever their names, and to a row by its values."""

import re
from collections.abc import Collection

from pyspark.sql import DataFrame
from pyspark.sql.types import IntegralType, StringType

_LOOKS_LIKE_A_KEY = re.compile(r"(^|[\W_])(id|key|path|file|name|ur[il]|line|row)$", re.IGNORECASE)


def addressable(frame: DataFrame) -> tuple[DataFrame, dict[str, str]]:
    """The frame, and how an expression on it spells each name.

    Spark confuses names that differ only in case, so a frame that has such is renamed.
    """
    names = frame.columns
    if len(set(map(str.casefold, names))) == len(names):
        return frame, {name: "`" + name.replace("`", "``") + "`" for name in names}
    plain = [f"_{i}" for i in range(len(names))]
    return frame.toDF(*plain), dict(zip(names, plain, strict=True))


def key_columns(frame: DataFrame, used: Collection[str]) -> list[str]:
    """A column or two beside those `used`, for an error to say which row it means."""
    simple = [f.name for f in frame.schema if isinstance(f.dataType, IntegralType | StringType)]
    others = [name for name in dict.fromkeys(simple) if name not in used]
    return [name for name in others if _LOOKS_LIKE_A_KEY.search(name)][:2] or others[:1]


def shortened(frame: DataFrame, key: str, spelled: str) -> str:
    """A key column in SQL, as no more text than a message can show."""
    text = isinstance({f.name: f.dataType for f in frame.schema}[key], StringType)
    return f"left({spelled}, 200)" if text else spelled
