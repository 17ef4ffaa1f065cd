"""Telling that a value of a graph is a given function of one other."""

import functools
from collections.abc import Callable

from sparkdl.graph import Builder, DType, Value
from sparkdl.language import Tensor
from sparkdl.primitives.elementwise import Constant

A, B = 123_456, 234_567  # in a pattern, these stand for any number

Pattern = Callable[[Tensor], Tensor]


def match(pattern: Pattern, value: Value) -> tuple[Value, list[float]] | None:
    """The operand, which has the dtype of `value`, and what `A` and `B` stand for."""
    operands: set[Value] = set()
    numbers: set[tuple[float, float]] = set()
    alike = _matches(_traced(pattern, value.dtype), value, operands, numbers)
    if alike and len(operands) == 1 and len(dict(numbers)) == len(numbers):
        return operands.pop(), [number for _, number in sorted(numbers)]
    return None


@functools.cache
def _traced(pattern: Pattern, dtype: DType) -> Value:
    builder = Builder()
    with builder.active():
        return pattern(Tensor(builder.given("x", dtype, (1,))))._value()


def _matches(
    pattern: Value, value: Value, operands: set[Value], numbers: set[tuple[float, float]]
) -> bool:
    match pattern.primitive, value.primitive:
        case None, _:
            operands.add(value)
            return value.dtype == pattern.dtype
        case Constant(_, (blank,)), Constant((), (number,)) if blank in (A, B):
            numbers.add((blank, number))
            return True
    return pattern.primitive == value.primitive and all(
        _matches(pattern.operand(i), value.operand(i), operands, numbers)
        for i in range(len(pattern.operands))
    )
