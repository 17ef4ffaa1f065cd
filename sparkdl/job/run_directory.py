"""What a run leaves behind: model/, checkpoints/ and metrics.jsonl."""

import json
import math
import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TextIO


class RunDirectory:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.model = path / "model"
        self.checkpoints = path / "checkpoints"
        self.metrics = path / "metrics.jsonl"

    def claim(self) -> None:
        """Makes sure, before any training, that its result can be written."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            self.metrics.touch()
        except OSError as error:
            raise ValueError(f"output.dir: cannot write to {self.path}: {error.strerror}") from None

    def discard_checkpoints(self) -> None:
        if self.checkpoints.exists():
            shutil.rmtree(self.checkpoints)

    def records(self) -> list[dict[str, Any]]:
        # What follows the last line end is nothing, or a line that a killed driver tore.
        return [json.loads(line) for line in self.metrics.read_text("utf-8").split("\n")[:-1]]


class MetricsLog:
    """Writes each step's and each epoch's record as one line, as soon as it is known."""

    def __init__(self, run: RunDirectory) -> None:
        self._run = run
        self._file: TextIO | None = None

    def on_step(self, record: Mapping[str, Any]) -> None:
        self._write({"record": "step", **record})

    def on_epoch(self, record: Mapping[str, Any]) -> None:
        self._write({"record": "epoch", **record})

    def close(self) -> None:
        if self._file is not None:
            self._file.close()

    def _write(self, record: dict[str, Any]) -> None:
        if self._file is None:
            self._file = self._open_at(record)
        self._file.write(to_json(record) + "\n")

    def _open_at(self, first: dict[str, Any]) -> TextIO:
        """A resumed run keeps the records before its first, and writes the later ones again."""
        path = self._run.metrics
        earlier = self._run.records() if _position(first) > (1, False) else []
        kept = [to_json(each) + "\n" for each in earlier if _position(each) < _position(first)]
        draft = path.with_suffix(".draft")
        draft.write_text("".join(kept), "utf-8")
        os.replace(draft, path)
        return path.open("a", encoding="utf-8", buffering=1)


def _position(record: dict[str, Any]) -> tuple[int, bool]:
    return record["step"], record["record"] == "epoch"


def to_json(record: Mapping[str, Any]) -> str:
    """One line of strict JSON, which has no NaN: a figure that is not finite becomes null."""
    return json.dumps({key: _plain(value) for key, value in record.items()})


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    return None if isinstance(value, float) and not math.isfinite(value) else value
