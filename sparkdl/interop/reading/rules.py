"""The table of operators.

A rule takes the node's operands by position, None for one left out, and its attributes by keyword.
Its signature is thus the list of attributes that it honours, and any other is refused.
"""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from sparkdl import _checks

Rule = Callable[..., Any]  # gives a tensor, or a sequence of them
F = TypeVar("F", bound=Rule)

RULES: dict[str, Rule] = {}
BROADCASTING: set[str] = set()  # the operators whose operands are stretched to one shape


def table(broadcasting: bool = False, /, **rules: Rule) -> None:
    RULES.update(rules)
    BROADCASTING.update(rules if broadcasting else ())


def reads(operator: str) -> Callable[[F], F]:
    def register(rule: F) -> F:
        RULES[operator] = rule
        return rule

    return register


def attributes_of(rule: Rule) -> set[str]:
    parameters = inspect.signature(rule).parameters.values()
    return {each.name for each in parameters if each.kind is each.KEYWORD_ONLY}


def require(attribute: str, value: object, *allowed: object) -> None:
    if value not in allowed:
        _checks.refuse(attribute, " or ".join(map(repr, allowed)), value)
