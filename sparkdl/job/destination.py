"""Where predictions may go. Spark deletes what it overwrites before it reads anything."""

import glob
import os
from pathlib import Path

from sparkdl._storage import Folder
from sparkdl.spark.sources import delta
from sparkdl.spark.sources.files import local_path


def check_replaceable(destination: str, source: str, overwrite: bool) -> bool:
    """Whether Spark may delete it. Never what was not seen here, as on a Connect server's disk."""
    if destination.startswith("table:"):
        return overwrite  # Spark itself refuses to overwrite a table that it is reading
    if any(Path(each).is_relative_to(_real(destination)) for each in _matches(source)):
        raise ValueError(f"OUTPUT: {destination} holds the rows to score; choose another place")
    if local_path(destination) is None and not overwrite:
        return False  # and to write to a place that exists
    names = _contents(destination)
    if names is None:
        return False
    if delta.LOG in names:
        raise ValueError(f"OUTPUT: {destination} is a Delta table; choose another place")
    if not all(name.startswith(("part-", "_", ".")) for name in names):
        raise ValueError(
            f"OUTPUT: {destination} exists, and Spark did not write it; choose another"
        )
    if not overwrite:
        raise ValueError(f"OUTPUT: {destination} exists; choose another, or pass --overwrite")
    return True


def _real(location: str) -> str:
    path = local_path(location)
    return location if path is None else os.path.realpath(path)


def _matches(source: str) -> list[str]:
    return [_real(each) for each in [source, *glob.glob(local_path(source) or "")]]


def _contents(destination: str) -> list[str] | None:
    """None if nothing is there. A plain file counts as something that Spark did not write."""
    if (path := local_path(destination)) is not None:
        if not os.path.exists(path):
            return None
        return os.listdir(path) if os.path.isdir(path) else ["a file"]
    try:
        return Folder(destination).names()
    except (OSError, ValueError) as error:
        raise ValueError(
            f"OUTPUT: cannot see what --overwrite would delete ({error}); choose a new place"
        ) from None
