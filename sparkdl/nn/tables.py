"""BigDL's layers of two inputs, with NumPy's broadcasting."""

from typing import cast

from sparkdl import _checks
from sparkdl.language import Tensor, apply, elementwise
from sparkdl.nn.module import Module
from sparkdl.primitives.movement import Expand

__all__ = ["CMulTableExpand", "CSubTableExpand", "TableOperation"]

OPERATORS = {
    "add": elementwise.add,
    "sub": elementwise.sub,
    "mul": elementwise.mul,
    "div": elementwise.div,
    "max": elementwise.maximum,
    "min": elementwise.minimum,
}


class TableOperation(Module):
    """`op(a, b)`, where `op` is "add", "sub", "mul", "div", "max", "min" or a Module.

    Either input may be the smaller. It is never expanded in memory, and its gradient is summed
    over the axes along which it was broadcast. A Module is given both at their common shape.
    """

    def __init__(self, op: str | Module) -> None:
        self.op = op if isinstance(op, Module) else _checks.choice("op", op, OPERATORS)

    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        if isinstance(self.op, Module):
            return cast(Tensor, self.op(apply(Expand(()), a, b), apply(Expand(()), b, a)))
        return OPERATORS[self.op](a, b)


class CMulTableExpand(Module):
    """a * b"""

    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        return a * b


class CSubTableExpand(Module):
    """a - b"""

    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        return a - b
