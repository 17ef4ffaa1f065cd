"""The contract of a primitive: one of the few operations that every layer lowers to."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

from sparkdl.graph.view import View

Gradients = Sequence[View | None]
Backward = Callable[..., Gradients]
Lowered = tuple[View | Sequence[View], Backward]

PRIMITIVES: dict[str, type["Primitive"]] = {}


@dataclass(frozen=True)
class Primitive:
    """A frozen dataclass, whose name and fields are what a saved model holds of it.

    `lower(emit, *operands)` checks the operands' shapes, emits the forward calls, and returns the
    outputs and a function. That takes the outputs' gradients, emits the backward calls and
    returns a gradient, or None, for each operand. Neither writes to what it is given. Lowering is
    also how shapes are inferred, so it does no work that grows with the data.
    """

    name: ClassVar[str]
    lower: ClassVar[Callable[..., Lowered]]
    integers: ClassVar[tuple[int, ...]] = ()  # the operands that arrive as int64
    indices: ClassVar[tuple[int, ...]] = ()  # those of them that make a model's input int64
    only_moves: ClassVar[bool] = False  # it computes nothing, so integers stay integers

    def __init_subclass__(cls, name: str | None = None) -> None:
        if name is not None:
            cls.name = name
            PRIMITIVES[name] = cls

    @property
    def mixes_rows(self) -> bool:
        """Whether, in inference, a row's result depends on the others in its batch."""
        return False


@dataclass(frozen=True)
class Rectifiable(Primitive):
    """A primitive whose kernel can end in a relu. Fusion sets the flag, which is never saved."""

    relu: bool = field(default=False, kw_only=True)

    @property
    def can_rectify(self) -> bool:
        return True


def axis_of(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise ValueError(f"expected an axis from {-rank} to {rank - 1}, got {axis}")
    return axis % rank
