"""A run, or several side by side, as one HTML file that needs no network."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import Any

from jinja2 import UndefinedError

from sparkdl._credentials import without_credentials
from sparkdl._locations import folder_and_name, is_uri
from sparkdl._storage import Folder
from sparkdl.display.charts import COLOURS
from sparkdl.job.report.page import SIGNATURE, page
from sparkdl.job.report.run import Run
from sparkdl.job.run_directory import LARGEST_DOCUMENT, REPORT, RunDirectory
from sparkdl.training.history import History

__all__ = ["write_report"]

COMPARISON = "comparison.html"


def write_report(runs: Sequence[str], output: str | None = None) -> str:
    """Returns where it was written, without any credentials. The default is the run's own
    report.html, or for several runs comparison.html in the current folder."""
    directories = list({each.location: each for each in map(RunDirectory, runs)}.values())
    if not 1 <= len(directories) <= len(COLOURS):
        raise ValueError(f"expected 1 to {len(COLOURS)} runs, got {len(directories)}")
    if output is None:
        output = directories[0].report if len(directories) == 1 else COMPARISON
    output = os.fspath(output)
    folder, name = folder_and_name(output)
    if not name.lower().endswith((".html", ".htm")):
        raise ValueError(f"output: expected a name that ends in .html, got {name!r}")
    statuses = [each.status() for each in directories]
    try:
        text = page(_told_apart([*map(Run.read, directories, statuses)]))
    except (AttributeError, LookupError, TypeError, UndefinedError) as error:
        listed = ", ".join(map(str, directories))
        raise ValueError(f"the records in {listed} are damaged: {error!r}") from error
    target = Folder(folder, "output")
    with suppress(FileNotFoundError):
        if _encoded(f"{SIGNATURE}</title>") not in target.read(name, LARGEST_DOCUMENT):
            raise ValueError(f"output: {name} exists, and is no report; choose another name")
    target.write(name, _encoded(text))
    return without_credentials(output) if is_uri(output) else str(Path(folder, name))


def refresh(
    directory: RunDirectory, status: Mapping[str, Any], history: History | None, pause: float
) -> None:
    """The driver's own report, which it will write again in about `pause` seconds."""
    directory.folder.write(REPORT, _encoded(page([Run.read(directory, status, history)], pause)))


def _told_apart(runs: list[Run]) -> list[Run]:
    """Runs whose folders have one name go by as much of their paths as differs."""
    if len({run.name for run in runs}) == len(runs):
        return runs
    paths = [run.location.split("/") for run in runs]
    shared = len(list(takewhile(lambda parts: len(set(parts)) == 1, zip(*paths, strict=False))))
    return [replace(run, name=run.location.split("/", shared)[-1]) for run in runs]


def _encoded(text: str) -> bytes:
    return text.encode("utf-8", "replace")  # a path need not be valid Unicode
