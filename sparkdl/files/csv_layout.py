"""How a CSV file is laid out: CleverCSV tells its dialect, and the wanted names its header."""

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
_CHARACTERS_SNIFFED = 2**17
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
    delimiter, escape = _dialect(text, source)
    if not (rows := _first_rows(text, delimiter, escape)):
        raise ValueError("expected a header and rows, got an empty file")
    if len(rows[start := _find_header(rows, source.columns)]) == 1 and not options.delimiter:
        rows = _first_rows(text, delimiter := ",", escape)  # Only its texts held the other mark.
    header = [" ".join(name.split()) for name in rows[start]]
    if _has_row_names(text, header, rows[start + 1 :]):
        header.insert(0, "")
    if len(header) > MOST_COLUMNS:
        raise ValueError(
            f"expected at most {MOST_COLUMNS:,} columns, got {len(header):,}; "
            "keep wide rows as arrays in Parquet"
        )
    added = [name for name in partitions if folded(name) not in map(folded, header)]
    if source.all_rows:
        require_distinct(header)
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


def _dialect(text: str, source: SourceSpec) -> tuple[str, str]:
    """The delimiter and the escape. Prose has spaces too, so they count only in files like R's."""
    import clevercsv  # which executors need not wait for

    spaced = source.location.lower().endswith(".txt") or re.match(r'"[^"\n]*" "', text)
    allowed = source.csv.delimiter or _DELIMITERS + " " * bool(spaced)
    found = clevercsv.Sniffer().sniff(text[:_CHARACTERS_SNIFFED], list(allowed))
    escaped = found and found.escapechar == "\\" and '\\"' in text and source.all_rows
    return (found and found.delimiter) or allowed[0], "\\" if escaped else '"'


def _first_rows(text: str, delimiter: str, escape: str) -> _Rows:
    rows = []
    with suppress(csv.Error):  # An overlong cell is refused when all rows are read.
        for row in split_rows(text, delimiter, escape):
            rows.append([cell.strip() for cell in row])
    return [row for row in rows if any(row)]


def _find_header(rows: _Rows, columns: ColumnSpec) -> int:
    """The row that shows the most of the wanted names, or else the widest."""
    exact = {folded(name) for name in columns.names}
    # A lone star would prefer any row of data to a header that leaves a column unnamed.
    patterns = [name for name in columns.features if "*" in name and name != "*"]

    def evidence(row: list[str]) -> tuple[int, int]:
        named = len(exact.intersection(map(folded, row)))
        return named, sum(matches(each, cell) for each in patterns for cell in row if cell)

    best = max(rows, key=evidence)
    return rows.index(best if any(evidence(best)) else max(rows, key=len))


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
