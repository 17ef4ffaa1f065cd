"""What every reader is given."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from sparkdl import _checks
from sparkdl.files.columns import ColumnSpec

# "long" is for whole numbers that doubles would merge, and "sentences" for free text.
Kind = Literal["number", "long", "boolean", "text", "sentences"]


@dataclass(frozen=True)
class CsvOptions:
    """What settles an ambiguous file. Whatever is None is worked out."""

    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    missing: Sequence[str] | None = None  # the cells that stand for a gap, beside empty ones

    def __post_init__(self) -> None:
        delimiter, missing = self.delimiter, self.missing
        if delimiter is not None and not re.fullmatch(r'[^"\r\n]', str(delimiter)):
            _checks.refuse("delimiter", 'one character, such as ";" or "\\t"', delimiter)
        if self.decimal is not None:
            _checks.choice("decimal", self.decimal, (".", ","))
        try:
            "".encode("utf-8" if self.encoding is None else self.encoding)
        except (LookupError, TypeError):
            _checks.refuse("encoding", 'a name such as "utf-8" or "windows-1251"', self.encoding)
        listed = isinstance(missing, list | tuple) and all(isinstance(x, str) for x in missing)
        if missing is not None and not listed:
            _checks.refuse("missing", 'a list of texts, such as ["NA", "-999"]', missing)


@dataclass(frozen=True)
class SourceSpec:
    """Where rows are, and what is wanted of them."""

    location: str  # a path, a URI, or "table:NAME"
    columns: ColumnSpec = field(default_factory=ColumnSpec)
    format: str | None = None  # None: by the files' names
    unused: tuple[str, ...] = ()  # columns that no pattern should take for features
    label_as_text: bool = False
    width: int | None = None  # features in a row, which a LIBSVM file does not state
    all_rows: bool = False  # whether types follow from all rows and files, or from the first
    # The rest are for CSV files, which state no types.
    categories: bool = False  # whether a feature may be text
    sentences: bool = False  # whether the features are free text, which may be empty
    known: Callable[[ColumnSpec], Mapping[str, Kind]] | None = None  # as training read them
    gaps: bool = False  # whether a missing value is null, and not an error
    skip_invalid: bool = False  # whether any wrong cell is
    keep_cells: bool = False  # for `as_written`
    csv: CsvOptions = field(default_factory=CsvOptions)
