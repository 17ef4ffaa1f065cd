"""What every reader is given."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from sparkdl.spark.sources.columns import ColumnSpec
from sparkdl.spark.sources.csv_layout import CsvOptions


@dataclass(frozen=True)
class SourceSpec:
    """Where rows are, and what is wanted of them."""

    location: str  # a path, a URI, or "table:NAME"
    columns: ColumnSpec = field(default_factory=ColumnSpec)
    format: str | None = None  # None: by the files' names
    unused: tuple[str, ...] = ()  # columns that no pattern should take for features
    label_as_text: bool = False
    width: int | None = None  # features in a row, which a LIBSVM file does not state
    categories: bool = False  # whether a feature may be text, which a CSV file does not state
    text: Callable[[ColumnSpec], Collection[str]] | None = None  # picks those known to be text
    sentences: bool = False  # whether the features are free text, which may be empty
    keep_cells: bool = False  # of a CSV file, for `as_written`
    csv: CsvOptions = field(default_factory=CsvOptions)
    skip_invalid: bool = False  # a CSV cell that is no number becomes null, and not an error
