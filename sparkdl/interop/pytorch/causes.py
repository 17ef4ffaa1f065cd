"""Why something cannot be imported, and where the user's code asks for it."""

import inspect
import re
import sysconfig
import traceback
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

_STANDARD = f"{sysconfig.get_path('stdlib')}/"
_PACKAGES = Path(torch.__file__).parent, Path(np.__file__).parent, Path(__file__).parents[2]
_NOT_THE_USERS = (*(f"{each}/" for each in _PACKAGES), "<eval_with_key", "<frozen")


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


def is_users(file: str) -> bool:
    pythons = file.startswith(_STANDARD) and "-packages" not in file
    return not (pythons or file.startswith(_NOT_THE_USERS))


def place(frames: Iterable[tuple[str, object]]) -> str:
    """The innermost of these files and lines that is the user's."""
    own = [f"{file}:{line}" for file, line in frames if is_users(file)]
    return own[-1] if own else ""


def place_in_text(stack: str) -> str:
    return place(re.findall(r'File "(.*?)", line (\d+)', stack))


def place_of_node(node: torch.fx.Node) -> str:
    """A node that PyTorch adds on its own takes that of what it reads."""
    own = node.meta.get("custom", {}).get("place")
    return str(own or next(filter(None, map(place_of_node, node.all_input_nodes[::-1])), ""))


def place_blocks(graph: torch.fx.GraphModule) -> None:
    """What stands under `no_grad` or `autocast` is a graph apart, and takes its first line."""
    for node in graph.graph.nodes:
        for block in (each for each in node.all_input_nodes if each.op == "get_attr"):
            inner = getattr(getattr(graph, block.target), "graph", graph.graph).nodes
            node.meta["custom"] = {"place": next(filter(None, map(place_of_node, inner)), "")}


def current_place() -> str:
    """PyTorch makes some functions with `eval`. They belong to no module."""
    frames = [*traceback.walk_stack(inspect.currentframe())][::-1]
    return place((x.f_code.co_filename, line) for x, line in frames if "__name__" in x.f_globals)


class Places(TorchFunctionMode):  # type: ignore[misc]
    """Notes its line in each node that is traced. PyTorch's notes leave out all but `forward`."""

    def __torch_function__(
        self, function: Any, _: object, args: Any = (), kwargs: Any = None
    ) -> Any:
        with torch.fx.traceback.annotate({"place": current_place()}):
            return function(*args, **kwargs or {})


def place_of_error(error: BaseException) -> str:
    frames = traceback.walk_tb(error.__traceback__)
    return place((frame.f_code.co_filename, line) for frame, line in frames)


def place_of_function(function: Any) -> str:
    """Where it begins, or a module's forward does."""
    code = getattr(inspect.unwrap(getattr(function, "forward", function)), "__code__", None)
    return place([(code.co_filename, code.co_firstlineno)] if code else [])
