"""The CPU time that Linux's control groups allow this process, as in a container.

joblib and loky read only the topmost group in sight, and so miss the quota of a YARN container,
a systemd unit or a Slurm job. Here it is the least of the process's own group and those above it.
"""

import functools
import math
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

PROCESS = Path("/proc/self")

# By the type of the file system: the files that hold the quota and its period.
_FILES = {"cgroup": ("cpu.cfs_quota_us", "cpu.cfs_period_us"), "cgroup2": ("cpu.max",)}


@functools.cache
def cpu_quota() -> int | None:
    """In cores, rounded up. None if there is none."""
    cores = []
    for group, names in _groups():
        with suppress(OSError):  # not every group has the controller
            quota, period = " ".join((group / name).read_text() for name in names).split()
            if quota not in ("max", "-1"):
                cores.append(math.ceil(int(quota) / int(period)))
    return min(cores, default=None)


def _groups() -> Iterator[tuple[Path, tuple[str, ...]]]:
    own = {}
    for line in _lines("cgroup"):
        _, controllers, path = line.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):
            own["cgroup" if controllers else "cgroup2"] = Path(path)
    for line in _lines("mountinfo"):
        mount, _, system = line.partition(" - ")
        if (kind := system.partition(" ")[0]) in own:
            # A container may have its own group mounted as the top, under the host's name for it.
            top, folder = (Path(_unescaped(each)) for each in mount.split(" ")[3:5])
            if own[kind].is_relative_to(top):
                inner = own[kind].relative_to(top)
                yield from ((folder / each, _FILES[kind]) for each in (inner, *inner.parents))


def _lines(name: str) -> list[str]:
    try:
        return [os.fsdecode(line) for line in (PROCESS / name).read_bytes().splitlines()]
    except OSError:  # not Linux
        return []


def _unescaped(path: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), path)
