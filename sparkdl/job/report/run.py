"""All that a report knows of one run."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sparkdl.job.run_directory import FINDINGS, SETTINGS, RunDirectory
from sparkdl.training.history import History, Record


@dataclass(frozen=True)
class Run:
    name: str
    location: str
    status: Mapping[str, Any]
    history: History
    configuration: dict[str, str]
    versions: Mapping[str, str]
    findings: Mapping[str, Any]

    @classmethod
    def read(
        cls, directory: RunDirectory, status: Mapping[str, Any], history: History | None = None
    ) -> "Run":
        """The driver gives its own `history`, which saves reading it back."""
        if history is None:
            records = directory.records()
            steps, epochs = (
                [Record(each) for each in records if each["record"] == kind]
                for kind in ("step", "epoch")
            )
        else:  # copies, since training goes on
            steps, epochs = history.steps[:], history.epochs[:]
        settings = directory.document(SETTINGS) or {}
        return cls(
            directory.name,
            str(directory),
            status,
            History(steps, epochs),
            flattened(settings.get("configuration", {})),
            settings.get("versions", {}),
            directory.document(FINDINGS) or {},
        )


def differences(runs: Sequence[Run]) -> list[list[str | None]]:
    """Each key in which the runs differ, followed by their values."""
    settings = [{**run.configuration, **run.versions} for run in runs]
    keys = dict.fromkeys(key for each in settings for key in each if key != "output.dir")
    rows = [[key, *(each.get(key) for each in settings)] for key in keys]
    return [row for row in rows if len(set(row[1:])) > 1]


def flattened(table: Mapping[str, Any], prefix: str = "") -> dict[str, str]:
    """Each value that is set, as text under its dotted key."""
    flat: dict[str, str] = {}
    for key, value in table.items():
        if isinstance(value, Mapping):
            flat |= flattened(value, f"{prefix}{key}.")
        elif isinstance(value, str):
            flat[prefix + key] = value
        elif value is not None:
            flat[prefix + key] = json.dumps(_unwrapped(value), ensure_ascii=False, default=str)
    return flat


def _unwrapped(value: Any) -> Any:
    """One group of columns reads as the list that was written."""
    lone = isinstance(value, list) and len(value) == 1 and isinstance(value[0], list)
    return value[0] if lone else value
