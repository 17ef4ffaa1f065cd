"""Whether a loss's one number is a mean of its rows, and so the same however they are split."""

from typing import Any, NamedTuple

import torch
from torch.export import ExportedProgram
from torch.fx import Node

_REDUCTIONS = ("sum", "mean")
_LINEAR = {*_REDUCTIONS, "neg", "_to_copy", "clone", "alias", "scalar_tensor", "select", "slice"}
_LINEAR |= {"view", "squeeze", "unsqueeze", "expand", "permute"}
_IGNORED = -100  # the label that PyTorch's class losses leave out of their count


class _Form(NamedTuple):
    """A constant, or else a mean over the rows, times this power of their number."""

    varies: bool
    power: int


def is_mean_of_rows(program: ExportedProgram) -> bool:
    """False where that cannot be shown."""
    forms: dict[Node, _Form | None] = {}
    *nodes, end = program.graph.nodes
    for node in nodes:
        forms[node] = _form(node, forms)
    return forms[end.args[0][-1]] == _Form(True, 0)


def _form(node: Node, forms: dict[Node, _Form | None]) -> _Form | None:
    if isinstance(value := node.meta.get("val"), torch.SymInt):
        return _Form(False, 1) if _is_multiple(value) else None
    if _batch_sizes(node):
        return None
    if all(forms[each] == _Form(False, 0) for each in node.all_input_nodes):
        return _Form(False, 0)
    name, first = _name(node), node.args[0]
    if name in _REDUCTIONS and (sizes := _batch_sizes(first)):
        if sizes[1:] or not _is_multiple(sizes[0]):
            return None
        return _Form(not _marks_every_row(first), int(name == "sum"))
    if name in _LINEAR:
        return forms[first]
    if name not in ("add", "sub", "mul", "div") or node.kwargs.get("rounding_mode"):
        return None
    a, b = (forms[each] if isinstance(each, Node) else _Form(False, 0) for each in node.args[:2])
    if a is None or b is None:
        return None
    if name == "mul":
        return None if a.varies and b.varies else _Form(a.varies or b.varies, a.power + b.power)
    if name == "div":
        return None if b.varies else _Form(a.varies, a.power - b.power)
    return _Form(a.varies or b.varies, a.power) if a.power == b.power else None


def _marks_every_row(node: Node) -> bool:
    """`label != -100`, with one label in a row. It is longer labels that are padded with that."""
    if _name(node) != "ne" or node.args[1] != _IGNORED:
        return False
    return [str(size).isidentifier() for size in node.meta["val"].shape] == [True]


def _name(node: Node) -> str:
    return str(node.target).removeprefix("aten.").partition(".")[0]


def _batch_sizes(node: Node) -> list[Any]:
    shape = getattr(node.meta.get("val"), "shape", ())
    return [size for size in shape if isinstance(size, torch.SymInt)]


def _is_multiple(size: torch.SymInt) -> bool:
    return bool(size.node.expr.as_coeff_Mul()[1].is_Symbol)
