"""BigDL's layers of two inputs, with NumPy's broadcasting."""

from typing import cast, get_args

from sparkdl import _checks
from sparkdl.nn.module import Module
from sparkdl.nn.tensor import Tensor, apply_all, binary
from sparkdl.primitives.arithmetic import Broadcast, Operator


class TableOperation(Module):
    """`op(a, b)`, where `op` is "add", "sub", "mul", "div", "max", "min" or a Module.

    Either input may be the smaller. It is never expanded in memory, and its gradient is summed
    over the axes along which it was broadcast. A Module is given both at their common shape.
    """

    def __init__(self, op: str | Module) -> None:
        self.op = op if isinstance(op, Module) else _checks.choice("op", op, get_args(Operator))

    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        if isinstance(self.op, Module):
            return cast(Tensor, self.op(*apply_all(Broadcast(), a, b)))
        return binary(cast(Operator, self.op), a, b)


class CMulTableExpand(Module):
    """a * b"""

    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        return a * b


class CSubTableExpand(Module):
    """a - b"""

    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        return a - b
