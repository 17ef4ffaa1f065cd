"""What an earlier start left in a run directory, and whether a job may take its place."""

import sys
import time
from typing import Any, NoReturn

from sparkdl._storage import Folder
from sparkdl.job import liveness
from sparkdl.job.run_directory import FINDINGS, METRICS, REPORT, SETTINGS, STATUS, RunDirectory

SECONDS_BETWEEN_LOOKS = 1.0


class PreviousRun:
    """Making one refuses a directory that is in use, finished or someone else's."""

    def __init__(
        self, directory: RunDirectory, overwrite: bool, checkpoints_elsewhere: bool
    ) -> None:
        self._directory = directory
        self.earlier_status = {} if directory.read(STATUS) is None else _settled_status(directory)
        self._refuse_a_live_run()
        if directory.path:
            directory.path.mkdir(parents=True, exist_ok=True)
        self.earlier_settings = directory.document(SETTINGS) or {}
        self.was_finished = self.earlier_status.get("state") == "finished"
        self.was_stopped = self.earlier_status.get("state") == "stopped"
        if not (self.earlier_status or self.earlier_settings or overwrite):
            self._refuse_others_files()
        self._guards_model = not overwrite and bool(Folder(directory.model).names())
        if self._guards_model and not (
            checkpoints_elsewhere or Folder(directory.checkpoints).names()
        ):
            self._refuse_to_overwrite()

    def check_start(self, step: int) -> None:
        """A saved model gives way only to a run that goes on from it."""
        if self._guards_model and step < (self.earlier_status["step"] if self.was_finished else 1):
            self._refuse_to_overwrite()

    def _refuse_a_live_run(self) -> None:
        if self.earlier_status.get("state") == "running":
            driver = self.earlier_status["driver"]
            raise ValueError(
                f"output.dir: process {driver['pid']} on {driver['host']} is training in "
                f"{self._directory}; stop that run, or choose another folder"
            )

    def _refuse_others_files(self) -> None:
        if names := sorted(
            {FINDINGS, METRICS, REPORT}.intersection(self._directory.folder.names())
        ):
            raise ValueError(
                f"output.dir: {self._directory} holds no run, and a run would replace its "
                f"{', '.join(names)}; choose another folder, or pass --overwrite"
            )

    def _refuse_to_overwrite(self) -> NoReturn:
        raise ValueError(
            f"output.dir: {self._directory} holds a finished run; "
            "choose another folder, or pass --overwrite"
        )


def _settled_status(directory: RunDirectory) -> dict[str, Any]:
    """A driver on another host may be a rival, or the one that this one was started to replace.
    Only time tells: a rival writes again within seconds."""
    first = status = directory.status()
    if first["state"] != "running" or liveness.is_in_sight(first["driver"]):
        return first
    print(
        f"A driver on {first['driver']['host']} was training in {directory} at {first['updated']}. "
        f"Waiting up to {liveness.LONGEST_SILENCE:.0f} s to see whether it has gone.",
        file=sys.stderr,
        flush=True,
    )
    deadline = time.monotonic() + liveness.LONGEST_SILENCE
    while status == first:
        if time.monotonic() > deadline:  # Its clock was ahead of ours.
            return first | {"state": "failed"}
        time.sleep(SECONDS_BETWEEN_LOOKS)
        status = directory.status()
    return status
