"""Where a CSV file's header is and what parts its cells, worked out from its first lines.

The header is the row that shows the wanted names, which a library's guess cannot know.
"""

import codecs
import csv
import io
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from sparkdl.files.columns import ColumnSpec, folded, matches, require_distinct
from sparkdl.files.spec import SourceSpec
from sparkdl.files.text import decode

HEAD_LINES = 100
MOST_COLUMNS = 20_000

_DELIMITERS = ",;\t|"
_Rows = list[list[str]]


@dataclass(frozen=True)
class Layout:
    encoding: str
    delimiter: str
    escape: str  # what stands before a quote within quotes
    windows: bool  # whether the first line ends in CR LF
    header: list[str]  # a column without a name has ""
    headings: _Rows  # the header and the rows above it, as they are in the file
    partitions: list[str]  # the columns that folders such as year=2024 add
    wanted: ColumnSpec

    @property
    def names(self) -> list[str]:
        return [*filter(None, self.header), *self.partitions]


def find_layout(
    head: bytes, source: SourceSpec, partitions: Sequence[str] = ()
) -> tuple[Layout, _Rows]:
    """And the rows of data among the first lines. `head` is whole lines of one file."""
    options = source.csv
    text, encoding = decode(head, options.encoding, "data.csv.encoding")
    if options.encoding is None and not encoding.startswith("utf"):
        warnings.warn(
            f"reading a CSV file as {encoding}; if its letters come out wrong, "
            "set data.csv.encoding",
            stacklevel=2,
        )
    text = "".join(islice(io.StringIO(text, newline="\n"), HEAD_LINES))
    tables = {mark: _first_rows(text, mark) for mark in options.delimiter or _DELIMITERS + " "}
    delimiter, start = _find_header(tables, source.columns)
    rows, escape = tables[delimiter], '"'
    header = [" ".join(name.split()) for name in rows[start]]
    if '\\"' in text and _has_row_names(text, header, _first_rows(text, delimiter, "\\")[1:]):
        rows = _first_rows(text, delimiter, escape := "\\")
    if _has_row_names(text, header, rows[start + 1 :]):
        header.insert(0, "")
    if len(header) > MOST_COLUMNS:
        raise ValueError(
            f"expected at most {MOST_COLUMNS:,} columns, got {len(header):,}; "
            "keep wide rows as arrays in Parquet"
        )
    added = [name for name in partitions if folded(name) not in map(folded, header)]
    require_distinct(header, None if source.all_rows else source.columns.names)
    layout = Layout(
        encoding=options.encoding or codecs.lookup(encoding).name,
        delimiter=delimiter,
        escape=escape,
        windows=re.match("[^\r\n]*\r\n", text) is not None,
        header=header,
        headings=rows[: start + 1],
        partitions=added,
        wanted=source.columns.among([*filter(None, header), *added], source.unused),
    )
    return layout, rows[start + 1 :]


def split_rows(text: str, delimiter: str, escape: str) -> Iterator[list[str]]:
    return csv.reader(
        io.StringIO(text, newline=None),
        delimiter=delimiter,
        escapechar=None if escape == '"' else escape,
        skipinitialspace=delimiter != " ",
    )


def _first_rows(text: str, delimiter: str, escape: str = '"') -> _Rows:
    rows = []
    with suppress(csv.Error):  # The wrong delimiter can make a long line one overlong cell.
        for row in split_rows(text, delimiter, escape):
            rows.append([cell.strip() for cell in row])
    return [row for row in rows if any(row)]


def _find_header(tables: dict[str, _Rows], columns: ColumnSpec) -> tuple[str, int]:
    """The delimiter and the row that show the most of the wanted names."""
    exact = {folded(name) for name in columns.names}
    # A lone star would prefer any row of data to a header that leaves a column unnamed.
    patterns = [name for name in columns.features if "*" in name and name != "*"]

    def evidence(place: tuple[str, int]) -> tuple[int, int]:
        row = tables[place[0]][place[1]]
        named = len(exact.intersection(map(folded, row)))
        found = named, sum(matches(each, cell) for each in patterns for cell in row if cell)
        return (0, 0) if in_prose(place) else found

    def in_prose(place: tuple[str, int]) -> bool:
        """Spaces part cells only in a first line that has no other delimiter."""
        mark, start = place
        others = set(_DELIMITERS).intersection("".join(tables[mark][start]))
        return mark == " " and len(tables) > 1 and bool(start or others)

    candidates = [(mark, start) for mark, rows in tables.items() for start in range(len(rows))]
    if not candidates:
        raise ValueError("expected a header and rows, got an empty file")
    if any(evidence(best := max(candidates, key=evidence))):
        return best
    # No row has a wanted name. The widest is the likeliest header.
    return max(candidates, key=lambda each: 0 if in_prose(each) else len(tables[each[0]][each[1]]))


def _has_row_names(text: str, header: list[str], rows: _Rows) -> bool:
    """R's `write.table` starts each row with a name of its own, for which the header has no cell.

    An unquoted decimal comma in each row would look the same, so bare numbers must rise.
    """
    rows = rows[:-1] or rows  # The last may have been cut within its quotes.
    if {len(row) for row in rows} != {len(header) + 1} or not any(row[-1] for row in rows):
        return False
    names = [row[0] for row in rows]
    bare = [int(name) for name in names if name.isdecimal() and f'\n"{name}"' not in text]
    return len(set(names)) == len(names) > 1 and bare == sorted(bare)
