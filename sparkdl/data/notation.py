"""The values that cells of text stand for: numbers, truth values and gaps."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

NO_TEXT = pa.scalar(None, pa.string())
OTHER_MARK = {".": ",", ",": "."}
WHOLE = "^-?[0-9]{1,38}$"  # what a decimal of Spark holds

# As R, pandas, spreadsheets and databases write a gap.
MISSING = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT", "NULL", "null", "\\N")
# These may be categories, so they are gaps only among numbers.
NO_NUMBER = (
    r"(?i)^([-?.\x{2013}\x{2014}]+|n\.?/?a\.?|nan|null|none|nil|missing|unknown|[-+]?inf(inity)?"
    r"|#(div/0!|value!|ref!|num!|null!|name\?))$"
)
_SPACE = "[ \xa0\u202f]*"
_SIGN = "[-+\u2212]?"
_CURRENCY = r"(?:(?:US|AU|CA|NZ|HK|[ACRS])?\p{Sc}|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|kr\.?|zł|Kč)"
_DIGITS = "[0-9.,](?:[0-9.,' \xa0\u202f]*[0-9.,])?"
_WITH_UNIT = (
    f"^({_SIGN}){_SPACE}{_CURRENCY}?{_SPACE}({_SIGN}){_SPACE}({_DIGITS}){_SPACE}(?:{_CURRENCY}|%)?$"
)
# Accountants write a debt in brackets or with its minus last, and nothing as a dash.
_OWED = rf"^(?:{_CURRENCY}{_SPACE}\((.*)\)|\((.*\p{{Sc}}.*|.*\.[0-9][0-9])\)|({_DIGITS})-)$"
_NOTHING = f"^(?:{_CURRENCY}{_SPACE}-|-{_SPACE}{_CURRENCY})$"


def number_pattern(decimal: str | None) -> str:
    """Matches a number. Thousands may be grouped once the decimal mark is known."""
    mark = re.escape(decimal or ".")
    whole = "[0-9]+"
    if decimal is not None:
        whole += f"|[1-9][0-9]{{0,2}}(?:[{OTHER_MARK[decimal]}' \xa0\u202f][0-9]{{3}})+"
    return f"^{_SIGN}(?:(?:{whole})(?:{mark}[0-9]*)?|{mark}[0-9]+)(?:[eE][-+]?[0-9]+)?$"


_PLAIN = r"^-?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?$"


def matching(text: pa.Array, pattern: str) -> pa.Array:
    """Arrow compiles a pattern anew for each call, which a wide table would feel."""
    return pc.match_substring_regex(text, pattern) if len(text) else pa.array([], pa.bool_())


def truths(text: pa.Array) -> pa.Array:
    """Null for a cell that is neither true nor false, in any letter case."""
    return pc.index_in(pc.ascii_lower(text), pa.array(["false", "true"])).cast(pa.bool_())


@dataclass(frozen=True)
class Notation:
    """How a table writes its values. Only a `lenient` one has units, and marks for gaps unless
    `missing` lists them."""

    lenient: bool
    missing: Sequence[str] | None = None

    def is_missing(self, text: pa.Array) -> pa.Array:
        marks = MISSING * self.lenient if self.missing is None else self.missing
        return pc.is_in(text, pa.array(["", *marks]))

    def is_no_number(self, text: pa.Array) -> pa.Array:
        """Where a cell is a gap if the column holds numbers."""
        if not self.lenient or self.missing is not None:
            return self.is_missing(text)
        return pc.or_(self.is_missing(text), matching(text, NO_NUMBER))

    def without_units(self, text: pa.Array) -> pa.Array:
        if not (self.lenient and pc.any(matching(text, "[^-+.,0-9eE]|-$")).as_py()):
            return text
        if pc.any(wide := matching(text, "[\uff10-\uff19]")).as_py():  # full-width digits
            text = pc.if_else(wide, pc.utf8_normalize(text, "NFKC"), text)
        text = pc.replace_substring_regex(text, _OWED, r"-\1\2\3")
        text = pc.replace_substring_regex(text, _NOTHING, "0")
        return pc.replace_substring_regex(text, _WITH_UNIT, r"\1\2\3")

    def numbers(self, text: pa.Array, marks: Sequence[str | None]) -> pa.Array:
        """Doubles, by the first of the decimal `marks` that fits, and otherwise null.

        True and false are 1 and 0, and 12% is 0.12.
        """
        text = pc.if_else(self.is_missing(text), NO_TEXT, text)
        if marks[0] != "," and pc.all(matching(text, _PLAIN), min_count=0).as_py():
            return text.cast(pa.float64())
        bare = self.without_units(text)
        found = pc.coalesce(*(_numbers(bare, x) for x in marks), truths(text).cast(pa.float64()))
        return pc.if_else(matching(text, "[%\uff05]$"), pc.divide(found, 100.0), found)


def _numbers(text: pa.Array, decimal: str | None) -> pa.Array:
    number = pc.if_else(matching(text, number_pattern(decimal)), text, NO_TEXT)
    number = pc.replace_substring(number, "\u2212", "-")
    number = pc.replace_substring_regex(number, f"^\\+|[^-+0-9eE{decimal or '.'}]", "")
    return pc.replace_substring(number, ",", ".").cast(pa.float64())
