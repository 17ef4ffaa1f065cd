"""Whether the driver of a run is still there."""

import os
import socket
from collections.abc import Mapping
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

LONGEST_SILENCE = 60.0  # seconds, which also allows for clocks that differ a little


def timestamp() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="seconds")


def this_driver() -> dict[str, Any]:
    pid = os.getpid()
    return {"host": socket.gethostname(), "pid": pid, "system": _system(), "birth": _birth(pid)}


def has_vanished(driver: Mapping[str, Any], updated: str) -> bool:
    """A process that can be seen from here is looked up. Any other is judged by its silence."""
    if driver["birth"] is not None and driver["system"] == _system():
        return bool(_birth(int(driver["pid"])) != driver["birth"])
    silence = datetime.now(timezone.utc) - datetime.fromisoformat(updated)
    return silence.total_seconds() > LONGEST_SILENCE


def _system() -> str | None:
    """Where a process id has its meaning. With the user, since /proc may hide those of others."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{boot} {os.readlink('/proc/self/ns/pid')} {os.getuid()}"
    except OSError:
        return None


def _birth(pid: int) -> int | None:
    """The clock tick at which a living process started. Ids alone are used again."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    except OSError:
        return None
    return None if fields[0] in (b"Z", b"X") else int(fields[19])
