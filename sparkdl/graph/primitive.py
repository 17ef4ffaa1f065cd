"""The contract of a primitive, one of the few operations in which everything else is written."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

from sparkdl.graph.types import Type
from sparkdl.graph.view import View

PRIMITIVES: dict[str, type["Primitive"]] = {}


@dataclass(frozen=True)
class Primitive:
    """A frozen dataclass. Its name and fields are what a saved model holds of it, keyword-only
    fields apart. One without a name appears only while a plan is made.

    `infer(*operands)` checks the operands' types, whose sizes may be named, and gives the results'.
    The first results are the caller's, and any after them are kept for the derivative.

    `lower(emit, *operands)` emits kernel calls on views, and gives the results' views. It never
    writes to an operand. A primitive has none if the engine always rewrites or fuses it.
    """

    name: ClassVar[str]
    infer: ClassVar[Callable[..., Type | Sequence[Type]]]
    lower: ClassVar[Callable[..., View | Sequence[View | None]]]
    indices: ClassVar[tuple[int, ...]] = ()  # the operands that are int64. The others are float,
    any_dtype: ClassVar[bool] = False  # unless `infer` judges them itself
    only_moves: ClassVar[bool] = False  # its result is its operands' values, in other places
    shape_only: ClassVar[tuple[int, ...]] = ()  # the operands whose values it does not read
    packs: ClassVar[tuple[int, ...]] = ()  # the operands whose tokens are the size `tokens`
    takes_epilogue: ClassVar[bool] = False  # its kernel can go on to element-wise work

    def __init_subclass__(cls, name: str | None = None) -> None:
        if name is not None:
            cls.name = name
            PRIMITIVES[name] = cls

    @property
    def visible(self) -> int:
        """How many of its results are the caller's."""
        return 1

    @property
    def mixes_rows(self) -> bool:
        """Whether, in inference, a row's result depends on the others in its batch."""
        return False

    def sized(self, sizes: Mapping[str, int]) -> "Primitive":
        """The same, with numbers for any named sizes in its fields."""
        return self

    def flops(self, result: Type, *operands: Type) -> int:
        return 0


@dataclass(frozen=True, slots=True)
class Node:
    """`inputs` and `outputs` name values. `path` and `kind` say which layer it came from."""

    primitive: Primitive
    inputs: tuple[str | None, ...]
    outputs: tuple[str, ...]
    path: str
    kind: str

    @property
    def layer(self) -> str:
        return self.kind and f"{self.path or 'network'} ({self.kind})"

    @property
    def reads(self) -> list[str]:
        """The inputs whose values matter."""
        unread = self.primitive.shape_only
        return [name for i, name in enumerate(self.inputs) if name and i not in unread]


def needed(nodes: Sequence[Node], outputs: Sequence[str]) -> list[Node]:
    """Those of `nodes` on which the values `outputs` depend."""
    wanted: set[str | None] = set(outputs)
    kept = []
    for node in reversed(nodes):
        if not wanted.isdisjoint(node.outputs):
            kept.append(node)
            wanted.update(node.inputs)
    return kept[::-1]


def axis_of(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise ValueError(f"expected an axis from {-rank} to {rank - 1}, got {axis}")
    return axis % rank
