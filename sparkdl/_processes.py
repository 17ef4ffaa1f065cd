"""Tells one process from every other, on any machine and at any time."""

import os
from pathlib import Path


def this_system() -> str | None:
    """Where a process id has its meaning. With the user, since /proc may hide those of others."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{boot} {os.readlink('/proc/self/ns/pid')} {os.getuid()}"
    except OSError:
        return None


def birth_of(pid: int) -> int | None:
    """The clock tick at which a living process started. Ids alone are used again."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    except OSError:
        return None
    return None if fields[0] in (b"Z", b"X") else int(fields[19])
