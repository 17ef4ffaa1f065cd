"""Dates and timestamps, typed or written as text, as the numbers that a network can use."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sparkdl.data import kinds
from sparkdl.data.parts import numbers

PARTS = ("trend", "month", "day", "weekday", "hour")

_DAY = 86_400  # seconds
_MOST_STRAYS = 0.1  # of the distinct texts in a column of dates, such as TBD and 0000-00-00
_PROBED = 16
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WRITTEN = (
    r"^\s*(?P<first>\d{1,4})(?P<mark>[-./])(?P<second>\d{1,2})[-./](?P<third>\d{1,4})"
    r"(?:[T ,]+(?P<hour>\d{1,2}):(?P<minute>\d\d)(?::(?P<seconds>\d\d(?:\.\d+)?))?"
    r"\s*(?P<half>[AaPp][Mm])?\s*(?:Z|UTC|[-+]\d\d(?::?\d\d)?)?)?\s*$"
)


def time_parts(values: pa.Array, zone: str | None, day_first: bool) -> NDArray[Any]:
    """A row for each of `PARTS`, with NaN for gaps. Text is read by the clock that it shows."""
    seconds = _seconds(values, zone, day_first)
    known = np.isfinite(seconds)
    days, within = np.divmod(np.where(known, seconds, 0), _DAY)
    dates = days.astype(np.int64).astype("datetime64[D]")
    months = dates.astype("datetime64[M]")
    calendar = months.astype(np.int64) % 12, (dates - months).astype(np.int64), (days + 3) % 7
    return np.where(known, np.array([seconds, *calendar, within / 3600]), np.nan)


def written_day_first(texts: Sequence[str]) -> bool | None:
    """Whether dates that end in their year begin with their day, or None if more than a few
    are no dates. Where both orders would do, 1.2.2024 is in February, and 1/2/2024 in January."""
    probe = texts[:: max(1, len(texts) // _PROBED)]  # which spares other text a whole reading
    likely = [each for each in probe if re.search(r"\d\D+\d\d|\d\d\D+\d", each)]
    if 2 * len(likely) <= len(probe):
        return None
    dotted = "." in likely[len(likely) // 2][:5]
    for part, most in (probe, 0.5), (texts, _MOST_STRAYS):
        array = pa.array(part, pa.large_string())
        strays = {first: np.isnan(_read(array, first)).mean() for first in (dotted, not dotted)}
        if strays[day_first := min(strays, key=strays.__getitem__)] > most:
            return None
    return day_first


def _seconds(values: pa.Array, zone: str | None, day_first: bool) -> NDArray[Any]:
    """Since 1970 began, on the local clock."""
    kind = values.type
    if values.null_count == len(values):
        return np.full(len(values), np.nan)
    if kinds.is_text(kind):
        encoded = values.cast(pa.large_string()).dictionary_encode(null_encoding="encode")
        return _read(encoded.dictionary, day_first).take(np.asarray(encoded.indices))
    if pa.types.is_date(kind):
        values = values.cast(pa.timestamp("ms"))
    elif kind.tz:
        values = pc.local_timestamp(values.cast(pa.timestamp(kind.unit, zone or kind.tz)))
    return numbers(values.view(pa.duration(values.type.unit)))


def _without_month_names(texts: pa.Array) -> pa.Array:
    """Both 31 Jan 2024 and January 31, 2024 become 2024-1-31."""
    if pc.any(pc.match_substring_regex(texts, "|".join(_MONTHS), ignore_case=True)).as_py():
        for number, name in enumerate(_MONTHS, 1):
            for start in rf"(\d\d?)[-. ]+{name}[a-z]*", rf"{name}[a-z]*\.? (\d\d?)":
                pattern = rf"(?i)^\s*{start}[-., ]+(\d{{4}})"
                texts = pc.replace_substring_regex(texts, pattern, rf"\2-{number}-\1")
    return texts


def _read(texts: pa.Array, day_first: bool) -> NDArray[Any]:
    found = pc.extract_regex(_without_month_names(texts), _WRITTEN)
    groups = dict(zip((each.name for each in found.type), found.flatten(), strict=True))
    first, second, third = (numbers(groups[name]) for name in ("first", "second", "third"))
    year_first = numbers(pc.utf8_length(groups["first"])) == 4
    year_digits = numbers(pc.utf8_length(groups["third"]))
    slashed = numbers(pc.equal(groups["mark"], "/")) == 1  # 1.2.24 may as well be a version
    short = np.where(slashed & (year_digits == 2), third + np.where(third < 69, 2000, 1900), np.nan)
    year = np.where(year_first, first, np.where(year_digits == 4, third, short))
    month = np.where(year_first | day_first, second, first)
    day = np.where(year_first, third, first if day_first else second)
    valid = np.isfinite(year) & (month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)
    months = np.where(valid, (year - 1970) * 12 + month - 1, 0).astype(np.int64)
    days = months.astype("datetime64[M]").astype("datetime64[D]").astype(np.int64) + day - 1

    hour, minute, seconds = (
        np.nan_to_num(numbers(groups[name])) for name in ("hour", "minute", "seconds")
    )
    half = pc.utf8_lower(groups["half"]).to_numpy(zero_copy_only=False)
    hour = np.where(half == "am", hour % 12, np.where(half == "pm", hour % 12 + 12, hour))
    return np.where(valid, days * _DAY + hour * 3600 + minute * 60 + seconds, np.nan)
