"""Which format a file's name tells."""

import re
from pathlib import PurePosixPath

TABLE_PREFIX = "table:"
IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp")

_SUFFIXES = {
    "parquet": (".parquet", ".pq"),
    "arrow": (".arrow", ".arrows", ".feather", ".ipc"),
    "orc": (".orc",),
    "csv": (".csv", ".tsv"),
    "json": (".jsonl", ".ndjson", ".json"),
    "libsvm": (".libsvm", ".svm"),
    "images": IMAGE_SUFFIXES,
}
FORMATS = tuple(_SUFFIXES)
_WRITABLE = ("parquet", "orc", "json", "csv")


def format_of_name(name: str) -> str | None:
    return next((format for format, known in _SUFFIXES.items() if _suffix(name) in known), None)


def format_of_source(location: str) -> str | None:
    """A .txt file is a table if it is asked for by name. Within a folder it is likelier a note."""
    return "csv" if _suffix(location) == ".txt" else format_of_name(location)


def check_destination(location: str) -> str:
    """The format that rows would be written in."""
    format = format_of_name(location) or "parquet"
    if format not in _WRITABLE:
        raise ValueError(
            f"{location}: expected a name that ends in .parquet, .orc, .jsonl or .csv, "
            f'or "{TABLE_PREFIX}NAME"'
        )
    return format


def delimiter_of(destination: str) -> str:
    return "\t" if ".tsv" in PurePosixPath(destination.lower()).suffixes else ","


def _suffix(name: str) -> str:
    return PurePosixPath(re.sub(r"\.(gz|bz2)$", "", name.lower())).suffix
