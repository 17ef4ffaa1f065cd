"""Why something cannot be imported, and where the user's code asks for it."""

import re
import traceback
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import torch

import sparkdl

_NOT_THE_USERS = tuple(f"{Path(each.__file__ or '').parent}/" for each in (torch, sparkdl))


class Cause(NamedTuple):
    what: str
    where: str = ""


class NotImportable(ValueError):
    def __init__(self, subject: str, causes: Iterable[Cause]) -> None:
        self.causes = list(dict.fromkeys(causes))
        lines = [
            f"\n  - {where}: {what}" if where else f"\n  - {what}" for what, where in self.causes
        ]
        super().__init__(f"cannot import {subject}:{''.join(lines)}")


def place(frames: Iterable[tuple[str, object]]) -> str:
    """The innermost of these files and lines that is the user's."""
    own = [f"{file}:{line}" for file, line in frames if not file.startswith((*_NOT_THE_USERS, "<"))]
    return own[-1] if own else ""


def place_of_node(node: torch.fx.Node) -> str:
    return place(re.findall(r'File "(.*?)", line (\d+)', node.meta.get("stack_trace") or ""))


def place_of_error(error: BaseException) -> str:
    return place(
        (frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)
    )
