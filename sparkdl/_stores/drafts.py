"""The names of files that are being written. Stores lack locks, so a name tells its writer."""

import hashlib
import os
import re
import secrets
import time

from sparkdl._processes import birth_of, this_system

LONGEST_WRITE = 3600.0  # seconds, after which a draft from another machine counts as abandoned

_DRAFT = re.compile(
    r"\..+\.(?:(?P<system>[0-9a-f]{12})-(?P<pid>\d+)-(?P<birth>\d+)-[0-9a-f]{8}|[0-9a-f]{32})"
    r"\.partial"
)


def name_for(name: str) -> str:
    pid = os.getpid()
    return f".{name}.{_system()}-{pid}-{birth_of(pid) or 0}-{secrets.token_hex(4)}.partial"


def is_draft(name: str) -> bool:
    return bool(_DRAFT.fullmatch(name))


def is_abandoned(draft: str, written: float) -> bool:
    """A writer that can be seen from here is looked up. Any other is judged by its draft's age."""
    writer = _DRAFT.fullmatch(draft)
    assert writer is not None
    if writer["system"] is None:  # the first release's, which name no writer
        return True
    if writer["system"] == _system() and this_system() and int(writer["birth"]):
        return birth_of(int(writer["pid"])) != int(writer["birth"])
    return time.time() - written > LONGEST_WRITE


def _system() -> str:
    return hashlib.sha256(str(this_system()).encode()).hexdigest()[:12]
