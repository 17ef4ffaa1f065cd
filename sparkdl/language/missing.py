"""Refusing an operation that the language lacks, by its name and the place that asked for it."""

import inspect
import traceback
from collections.abc import Collection
from typing import NoReturn

from sparkdl import _checks


class MissingOperation(AttributeError, ValueError):
    """An AttributeError by Python's rule, and a ValueError by ours."""


def refuse_missing(owner: str, name: str, known: Collection[str]) -> NoReturn:
    if name.startswith("_"):
        raise AttributeError(f"{owner} has no attribute {name!r}")
    hint = _checks.nearest(name, [each for each in known if not each.startswith("_")])
    raise MissingOperation(f"{owner} has no {name!r}{users_line()}{hint}")


def users_line() -> str:
    """Where the innermost call from outside this package was made, to put in a message."""
    for frame, line in traceback.walk_stack(inspect.currentframe()):
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if package not in ("sparkdl", "torch", "numpy"):
            return f", which {frame.f_code.co_filename}:{line} asks for"
    return ""
