"""The pieces of an update: runs of parameters, and kernel calls that are bound to them."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from sparkdl import _kernels

Array = NDArray[Any]


class Parameter(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def aliases(self) -> tuple[str, ...]: ...
    @property
    def offset(self) -> int: ...
    @property
    def size(self) -> int: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def l1(self) -> float: ...
    @property
    def l2(self) -> float: ...
    @property
    def scale(self) -> float: ...
    @property
    def sparse(self) -> bool: ...


class Penalty(NamedTuple):
    l1: float = 0.0
    l2: float = 0.0
    scale: float = 1.0

    @classmethod
    def of(cls, parameter: Parameter) -> "Penalty":
        return cls(parameter.l1, parameter.l2, parameter.scale)


class Block(NamedTuple):
    """Matching pieces of the buffers. An optimizer's kernel leaves new weights in `gradient`."""

    weight: Array
    gradient: Array
    state: Sequence[Array]


class Pass:
    """Kernel calls, bound to their arrays and scratch."""

    def __init__(self, program: _kernels.Program) -> None:
        self._program = program
        self._scratch = np.empty(program.scratch_bytes, np.uint8)

    def run(self) -> None:
        self._program.run(self._scratch)


class Passes(NamedTuple):
    """Over some dense parameters. `regularize` leaves each block's sum of squares in `squares`."""

    regularize: Pass | None
    squares: Array
    descend: Pass
    accept: Pass


def dense_spans(
    parameters: Sequence[Parameter], key: Callable[[Parameter], object], alignment: int
) -> list[tuple[Parameter, slice]]:
    """Each run of adjacent dense parameters with equal keys: its first one, and its span."""
    spans: list[tuple[Parameter, slice]] = []
    for parameter in parameters:
        if parameter.sparse:
            continue
        first = parameter
        if (
            spans
            and key(spans[-1][0]) == key(first)
            and first.offset - spans[-1][1].stop < alignment
        ):
            first, _ = spans.pop()
        spans.append((first, slice(first.offset, parameter.offset + parameter.size)))
    return spans
