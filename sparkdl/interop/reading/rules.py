"""The table of operators.

A rule takes the node's operands by position, None for one left out, and its attributes by keyword.
Its signature is thus the list of attributes that it honours, and any other is refused.
"""

import inspect
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import TypeVar

from sparkdl import _checks
from sparkdl.nn.tensor import Tensor

Function = Callable[..., Tensor | Sequence[Tensor]]
F = TypeVar("F", bound=Function)

EVERY = range(2**31)


@dataclass(frozen=True)
class Rule:
    function: Function
    integers: Collection[int]  # the operands that may be integers computed from the data
    moves: bool  # its results have the type of its first operand

    @property
    def attributes(self) -> set[str]:
        parameters = inspect.signature(self.function).parameters.values()
        return {each.name for each in parameters if each.kind is each.KEYWORD_ONLY}


RULES: dict[str, Rule] = {}


def reads(operator: str, integers: Collection[int] = (), moves: bool = False) -> Callable[[F], F]:
    def register(function: F) -> F:
        RULES[operator] = Rule(function, EVERY if moves else integers, moves)
        return function

    return register


def require(attribute: str, value: object, *allowed: object) -> None:
    if value not in allowed:
        _checks.refuse(attribute, " or ".join(map(repr, allowed)), value)
