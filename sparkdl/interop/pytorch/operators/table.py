"""An entry is named as `aten` names its operator, without ".default", and takes that operator's
arguments. Its result is then cast to the dtype that PyTorch gives it."""

from collections.abc import Callable
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

OPERATORS: dict[str, Callable[..., Any]] = {}


def aten(*names: str) -> Callable[[F], F]:
    def register(body: F) -> F:
        OPERATORS.update(dict.fromkeys(names, body))
        return body

    return register


def namesakes(home: object, names: str, overloads: str = "") -> None:
    """Operators that take what our function of the same name takes."""
    for name in names.split():
        variants = [f"{name}.{overload}" for overload in overloads.split()] or [name]
        aten(*variants)(getattr(home, name.partition(".")[0]))
