"""Whether the driver of a run is still there."""

import os
import socket
from collections.abc import Mapping
from datetime import datetime, timezone
from typing import Any

from sparkdl._processes import birth_of, this_system

LONGEST_SILENCE = 60.0  # seconds, which also allows for clocks that differ a little


def timestamp() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="seconds")


def this_driver() -> dict[str, Any]:
    pid, host = os.getpid(), socket.gethostname()
    return {"host": host, "pid": pid, "system": this_system(), "birth": birth_of(pid)}


def is_in_sight(driver: Mapping[str, Any]) -> bool:
    return driver["birth"] is not None and driver["system"] == this_system()


def has_vanished(driver: Mapping[str, Any], updated: str) -> bool:
    """A process that can be seen from here is looked up. Any other is judged by its silence."""
    if is_in_sight(driver):
        return bool(birth_of(int(driver["pid"])) != driver["birth"])
    silence = datetime.now(timezone.utc) - datetime.fromisoformat(updated)
    return silence.total_seconds() > LONGEST_SILENCE
