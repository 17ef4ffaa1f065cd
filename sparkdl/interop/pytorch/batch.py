"""Keeping the batch size open while a module is traced, and finding the lines that decide on it."""

import inspect
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

import torch
from torch.fx.experimental.symbolic_shapes import ShapeEnv, free_unbacked_symbols

from sparkdl.interop.pytorch.causes import Cause, current_place, is_users

FIXED = "forward fixes the batch size, or branches or loops on it"


@contextmanager
def any_batch(forward: Any, inputs: Sequence[torch.Tensor], causes: list[Cause]) -> Iterator[None]:
    """`len(x)` must give a plain integer, so the files of `forward` get a `len` that need not."""

    def truth(test: torch.SymBool) -> bool:
        if is_users(sys._getframe(1).f_code.co_filename) and _varies(test):
            causes.append(Cause(FIXED, current_place()))
        return bool(test.node.bool_())

    def fix(sizes: ShapeEnv, symbol: Any, value: Any, *rest: Any) -> Any:
        if symbol in batch and value.is_number:
            causes.append(Cause(FIXED, current_place()))
            batch.clear()
        return set_replacement(sizes, symbol, value, *rest)

    batch = {x.shape[0].node.expr for x in inputs}
    set_replacement = ShapeEnv._set_replacement
    with ExitStack() as patches:
        patches.enter_context(mock.patch.object(torch.SymBool, "__bool__", truth))
        patches.enter_context(mock.patch.object(ShapeEnv, "_set_replacement", fix))
        for names in namespaces(forward):
            if "len" not in names:
                names["len"] = _length
                patches.callback(names.pop, "len")
        yield


def namespaces(forward: Any) -> list[dict[str, Any]]:
    """The globals of the user's files that a module or a function is written in."""
    modules = list(forward.modules()) if isinstance(forward, torch.nn.Module) else []
    parts = [forward, *(x for each in modules for x in (each.forward, *vars(each).values()))]
    functions = [
        x for x in map(inspect.unwrap, filter(inspect.isroutine, parts)) if hasattr(x, "__code__")
    ]
    return [x.__globals__ for x in functions if is_users(x.__code__.co_filename)]


def _length(x: Any) -> Any:
    return x.shape[0] if isinstance(x, torch.Tensor) and x.ndim else len(x)


def _varies(test: torch.SymBool) -> bool:
    """Checks such as `batch > 0`, or that two inputs have as many rows, always come out alike."""
    expression = test.node.expr
    if free_unbacked_symbols(expression):  # which stand for values
        return False
    sizes = {1, 2, 3, 2**20} | {abs(n) or 1 for n in expression.atoms() if n.is_Integer}
    return len({expression.subs(dict.fromkeys(expression.free_symbols, n)) for n in sizes}) > 1
