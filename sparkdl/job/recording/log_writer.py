"""The files of a run that grow: its log, metrics.jsonl and TensorBoard's events."""

import tempfile
from pathlib import Path

from sparkdl._credentials import without_credentials
from sparkdl._storage import Folder
from sparkdl.job.liveness import timestamp
from sparkdl.job.recording.streams import EVENTS_SUFFIX, EventFile, MetricsFile
from sparkdl.job.run_directory import LARGEST_RECORDS, LOG, METRICS, RunDirectory
from sparkdl.training.history import History

_EVENTS = "tensorboard"


class LogWriter:
    """An object store cannot append. So behind a URI, the files grow in a local folder, and
    `publish` copies them whole."""

    def __init__(self, directory: RunDirectory) -> None:
        self._directory = directory
        self._lines: list[str] = []
        self._files: tuple[MetricsFile, EventFile] | None = None
        self._scratch = None
        if directory.path is None:
            self._scratch = tempfile.TemporaryDirectory(prefix="sparkdl-run-")
            self._local = Path(self._scratch.name)
            (self._local / LOG).write_bytes(directory.read(LOG, LARGEST_RECORDS) or b"")
        else:
            self._local = directory.path

    def say(self, line: str) -> None:
        self._lines.append(f"{timestamp()}  {without_credentials(line)}\n")

    def follow(self, history: History) -> None:
        """Replaces the records of any earlier start."""
        self._events = Folder(self._directory.within(_EVENTS))
        self._files = (
            MetricsFile(history, self._local / METRICS),
            EventFile(history, self._local / _EVENTS),
        )
        for name in self._events.names():
            if name.endswith(EVENTS_SUFFIX) and name != self._files[1].path.name:
                self._events.remove(name)

    def catch_up(self) -> None:
        if lines := self._lines[:]:
            with (self._local / LOG).open("a", encoding="utf-8", errors="backslashreplace") as log:
                log.writelines(lines)
            del self._lines[: len(lines)]
        for file in self._files or ():
            file.catch_up()

    def publish(self) -> None:
        files = self._files
        self.catch_up()
        if self._scratch is None:
            return
        self._directory.folder.write(LOG, (self._local / LOG).read_bytes())
        if files:
            metrics, events = (file.path for file in files)
            self._directory.folder.write(metrics.name, metrics.read_bytes())
            self._events.write(events.name, events.read_bytes())

    def close(self) -> None:
        if self._scratch is not None:
            self._scratch.cleanup()
