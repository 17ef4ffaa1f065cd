"""The files of a run, at a path or a URI. docs/runs.md describes them."""

import json
import math
import os
import warnings
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sparkdl._credentials import without_credentials
from sparkdl._locations import absolute, is_uri, within
from sparkdl.job import liveness

if TYPE_CHECKING:
    from sparkdl._storage import Folder

VERSION = 1
STATES = ("running", "finished", "stopped", "failed")

STATUS, SETTINGS, FINDINGS = "status.json", "run.json", "findings.json"
METRICS, LOG, REPORT, STOP = "metrics.jsonl", "run.log", "report.html", "stop-requested"
TRACED_LOSS = "traced-loss.json"

LARGEST_DOCUMENT = 2**26  # bytes
LARGEST_RECORDS = 2**31


class RunDirectory:
    """`model`, `checkpoints` and `report` are locations, with any credentials of the URI."""

    def __init__(self, location: str | os.PathLike[str]) -> None:
        self.location = absolute(os.fspath(location))
        self.path = None if is_uri(self.location) else Path(self.location)
        self.name = str(self).rstrip("/").rpartition("/")[2]
        self.model, self.checkpoints = self.within("model"), self.within("checkpoints")
        self.report = self.within(REPORT)

    def __str__(self) -> str:
        return without_credentials(self.location)

    def within(self, name: str) -> str:
        return within(self.location, name)

    def status(self) -> dict[str, Any]:
        """The run's state and how far it has come. A `ValueError` if there is no run."""
        status = self.document(STATUS)
        if status is None:
            raise ValueError(f"{self} holds no run: it has no {STATUS}")
        try:
            if status["state"] not in STATES:
                raise ValueError(f"expected a state among {STATES}, got {status['state']!r:.80}")
            driver, updated = status["driver"], status["updated"]
            if status["state"] != "running" or not liveness.has_vanished(driver, updated):
                return status
            cause = (
                f"the driver (process {driver['pid']} on {driver['host']}) vanished, "
                f"and was last heard from at {updated}"
            )
        except (KeyError, TypeError, ValueError) as error:
            raise ValueError(f"{STATUS} in {self} is damaged: {error!r}") from None
        if self.document(STATUS) != status:  # It wrote its last word and left, just now.
            return self.status()
        return status | {"state": "failed", "cause": cause, "seconds_left": None}

    def trained_model(self) -> str:
        """`model`, once it is known to be there. A run saves it only as it finishes."""
        saved = "model" in self.folder.names()
        if self.read(STATUS) is None:
            if not saved:
                raise ValueError(f"there is no model in {self}; train one first, or set output.dir")
        elif (status := self.status())["state"] != "finished":
            fact = f"the state of the run in {self} is {status['state']}"
            if not saved:
                raise ValueError(f"{fact}, so it has no model yet{_how_to_finish(status)}")
            warnings.warn(f"{fact}, so its model is from when it last finished", stacklevel=2)
        return self.model

    def request_stop(self) -> None:
        """Asks the driver to write a checkpoint and leave. Does not wait for it."""
        if (state := self.status()["state"]) != "running":
            raise ValueError(f"the run in {self} is not running: its state is {state}")
        self.folder.write(STOP, b"")

    def keep_log(self, path: Path) -> None:
        """Adds the end of a local file to the run's log."""
        with path.open("rb") as file:
            file.seek(max(0, path.stat().st_size - LARGEST_DOCUMENT // 4))
            text = file.read()
        text = without_credentials(text.decode("latin-1")).encode("latin-1")
        if self.path is None:
            self.folder.write(LOG, (self.read(LOG, LARGEST_RECORDS) or b"") + text)
            return
        self.path.mkdir(parents=True, exist_ok=True)
        with (self.path / LOG).open("ab") as log:
            log.write(text)

    def records(self) -> list[dict[str, Any]]:
        # What follows the last line end is nothing, or a line that a killed driver tore.
        lines = (self.read(METRICS, LARGEST_RECORDS) or b"").split(b"\n")[:-1]
        return [self._parsed(METRICS, line) for line in lines if line.strip()]

    def document(self, name: str) -> dict[str, Any] | None:
        if (data := self.read(name)) is None:
            return None
        document = self._parsed(name, data)
        if (version := document.pop("version", None)) != VERSION:
            newer = isinstance(version, int) and version > VERSION
            fault = (
                f"has format version {version}: upgrade sparkdl" if newer else "is not sparkdl's"
            )
            raise ValueError(f"{name} in {self} {fault}")
        return document

    def write_document(self, name: str, document: Mapping[str, Any]) -> None:
        self.folder.write(name, (to_json({"version": VERSION, **document}, 2) + "\n").encode())

    def read(self, name: str, limit: int = LARGEST_DOCUMENT) -> bytes | None:
        with suppress(FileNotFoundError):
            if self.path is None:
                return self.folder.read(name, limit)
            if (file := self.path / name).is_file():
                if file.stat().st_size > limit:
                    raise ValueError(f"expected {file} to have at most {limit:,} bytes")
                return file.read_bytes()
        return None

    @cached_property
    def folder(self) -> "Folder":
        from sparkdl._storage import Folder  # only now, so that a status does not wait for Arrow

        return Folder(self.location, "the run directory")

    def _parsed(self, name: str, data: bytes) -> dict[str, Any]:
        with suppress(RecursionError, ValueError):
            if isinstance(parsed := json.loads(data), dict):
                return parsed
        raise ValueError(f"{name} in {self} is damaged: expected a JSON object, got {data[:40]!r}")


def _how_to_finish(status: Mapping[str, Any]) -> str:
    if status["state"] == "running" or not status.get("epoch"):
        return ""
    return f"\nTrain again to finish it: --set training.epochs={status['epoch']} ends it soonest."


def to_json(record: Mapping[str, Any], indent: int | None = None) -> str:
    """Strict JSON, which has no NaN: a figure that is not finite becomes null."""
    return json.dumps(_plain(record), indent=indent)


def _plain(value: Any) -> Any:
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, int | str):
        return value
    if isinstance(value, Mapping):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    return _plain(value.tolist()) if hasattr(value, "tolist") else str(value)
