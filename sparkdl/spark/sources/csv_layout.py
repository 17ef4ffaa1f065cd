"""How a CSV file is laid out, worked out from its first lines."""

import codecs
import csv
import io
import re
import warnings
from collections.abc import Callable, Collection
from dataclasses import dataclass

from sparkdl import _checks
from sparkdl.spark.sources.columns import ColumnSpec, folded, matches
from sparkdl.spark.sources.errors import SettingNeeded
from sparkdl.spark.sources.text import decode

_DELIMITERS = (",", ";", "\t", "|")
WHOLE = "^-?[0-9]{1,38}$"  # what a decimal of Spark holds
_DOUBLE_DIGITS = 15  # that a double always keeps
_OTHER_MARK = {".": ",", ",": "."}


@dataclass(frozen=True)
class CsvOptions:
    """What settles an ambiguous file. Whatever is None is worked out."""

    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None

    def __post_init__(self) -> None:
        delimiter = self.delimiter
        if delimiter is not None and not re.fullmatch(r'[^"\r\n]', str(delimiter)):
            _checks.refuse("delimiter", 'one character, such as ";" or "\\t"', delimiter)
        if self.decimal is not None:
            _checks.choice("decimal", self.decimal, _OTHER_MARK)
        try:
            "".encode("utf-8" if self.encoding is None else self.encoding)
        except (LookupError, TypeError):
            _checks.refuse("encoding", 'a name such as "utf-8" or "windows-1251"', self.encoding)


@dataclass(frozen=True)
class Layout:
    encoding: str
    delimiter: str
    decimal: str | None  # None: the first lines have no fractions that tell
    quoted: bool  # whether a cell may hold a line end
    windows: bool  # whether the first line ends in CR LF
    names: list[str]  # a column without a name has ""
    headings: list[list[str]]  # the header and the rows above it
    numeric: frozenset[str]
    long: frozenset[str]  # those of them with whole numbers that doubles would merge
    wanted: frozenset[str]
    sentences: frozenset[str]  # those of free text
    guessed: bool  # whether the encoding was


def number_pattern(decimal: str | None) -> str:
    """Matches a number. Thousands may be grouped once the decimal mark is known."""
    mark = re.escape(decimal or ".")
    whole = "[0-9]+"
    if decimal is not None:
        whole += f"|[1-9][0-9]{{0,2}}(?:[{_OTHER_MARK[decimal]}' \xa0\u202f][0-9]{{3}})+"
    return f"^[-+\u2212]?(?:(?:{whole})(?:{mark}[0-9]*)?|{mark}[0-9]+)(?:[eE][-+]?[0-9]+)?$"


def find_layout(
    head: bytes,
    options: CsvOptions,
    columns: ColumnSpec,
    unused: tuple[str, ...] = (),
    categories: bool = False,
    known_text: Callable[[ColumnSpec], Collection[str]] | None = None,
    sentences: bool = False,
) -> Layout:
    text, encoding = decode(head, options.encoding, "data.csv.encoding")
    if options.encoding is None and not encoding.startswith("utf"):
        warnings.warn(
            f"reading a CSV file as {encoding}; if its letters come out wrong, "
            "set data.csv.encoding",
            stacklevel=2,
        )
    tables = {
        delimiter: _rows(text, delimiter)
        for delimiter in ([options.delimiter] if options.delimiter else _DELIMITERS)
    }
    delimiter, start = _find_header(tables, columns)
    rows = tables[delimiter]
    names = [" ".join(name.split()) for name in rows[start]]
    found = columns.among([name for name in names if name], unused)

    def cells(name: str) -> list[str]:
        position = names.index(name)
        return [row[position] for row in rows[start + 1 :] if any(row[position : position + 1])]

    features = set(found.features)
    maybe_text = (set(found.labels) - features) | (features if categories else set())
    numeric = {
        name for name in found.names if name not in maybe_text or _mostly_numbers(cells(name))
    }
    numeric -= set(known_text(found) if known_text else ())
    free = frozenset(features if sentences else ())
    numeric -= free
    numbers = [cell for name in sorted(numeric) for cell in cells(name)]
    return Layout(
        encoding=options.encoding or codecs.lookup(encoding).name,
        delimiter=delimiter,
        decimal=options.decimal or _find_decimal(numbers, delimiter),
        quoted=sentences or '"' in text,
        windows=re.match("[^\r\n]*\r\n", text) is not None,
        names=names,
        headings=rows[: start + 1],
        numeric=frozenset(numeric),
        long=frozenset(name for name in numeric if _long_integers(cells(name))),
        wanted=frozenset(found.names),
        sentences=free,
        guessed=options.encoding is None,
    )


def _rows(text: str, delimiter: str) -> list[list[str]]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    rows = []
    try:
        for row in reader:
            rows.append([cell.strip() for cell in row])
    except csv.Error:
        pass  # The wrong delimiter can make a long line one overlong cell.
    return [row for row in rows if any(row)]


def _find_header(tables: dict[str, list[list[str]]], columns: ColumnSpec) -> tuple[str, int]:
    """The delimiter and the row that show the most of the wanted names."""
    exact = {folded(name) for name in columns.names}
    patterns = [name for name in columns.features if "*" in name]

    def evidence(row: list[str]) -> tuple[int, int]:
        named = len(exact.intersection(map(folded, row)))
        return named, sum(matches(each, cell) for each in patterns for cell in row if cell)

    candidates = [(mark, start) for mark, rows in tables.items() for start in range(len(rows))]
    if not candidates:
        raise ValueError("expected a header and rows, got an empty file")
    best = max(candidates, key=lambda each: evidence(tables[each[0]][each[1]]))
    if any(evidence(tables[best[0]][best[1]])):
        return best
    # No row has a wanted name. The widest is the likeliest header to list in the error.
    return max(candidates, key=lambda each: len(tables[each[0]][each[1]]))


def _fitting(cells: list[str], decimal: str) -> list[bool]:
    pattern = re.compile(number_pattern(decimal))
    return [pattern.match(cell) is not None for cell in cells]


def _mostly_numbers(cells: list[str]) -> bool:
    return 2 * max(sum(_fitting(cells, mark)) for mark in _OTHER_MARK) > len(cells)


def _long_integers(cells: list[str]) -> bool:
    whole = [cell for cell in cells if re.match(WHOLE, cell)]
    if all(len(cell.lstrip("-")) <= _DOUBLE_DIGITS for cell in whole):
        return False
    return all(sum(_fitting(cells, mark)) == len(whole) for mark in _OTHER_MARK)


def _find_decimal(cells: list[str], delimiter: str) -> str | None:
    points, commas = _fitting(cells, "."), _fitting(cells, ",")
    if sum(points) != sum(commas):
        return "." if sum(points) > sum(commas) else ","
    # Between commas, a point is a decimal point. Elsewhere 1.234 may be a thousand and more.
    doubtful = "," if delimiter == "," else ".,"
    for cell, point, comma in zip(cells, points, commas, strict=True):
        if (point or comma) and any(mark in cell for mark in doubtful):
            raise SettingNeeded(
                f"cannot tell the decimal mark from numbers such as {cell!r}",
                'data.csv.decimal to "." or ","',
            )
    return None
