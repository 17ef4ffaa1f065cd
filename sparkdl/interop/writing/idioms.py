"""Functions that our graph spells out, and that ONNX has as one operator, which runs faster."""

import functools
from collections.abc import Callable

from sparkdl.graph import Builder, Value
from sparkdl.language import Tensor
from sparkdl.nn.activations import gelu, leaky_relu
from sparkdl.primitives.elementwise import Constant

_A, _B = -0.123, 0.456  # in a pattern, these stand for any number

_PATTERNS: dict[str, Callable[[Tensor], Tensor]] = {
    "gelu": gelu,
    "gelu_tanh": lambda x: gelu(x, "tanh"),
    "leaky_relu": lambda x: leaky_relu(x, _A),
    "clamp": lambda x: x.clamp(_A, _B),
    "clamp_min": lambda x: x.clamp(min=_A),
    "clamp_max": lambda x: x.clamp(max=_A),
}


def idiom_of(value: Value) -> tuple[str, Value, list[float]] | None:
    """The function that gives `value`, its operand, and its numbers."""
    for name, pattern in _traced().items():
        operands: set[Value] = set()
        numbers: set[tuple[float, float]] = set()
        alike = _matches(pattern, value, operands, numbers)
        if alike and len(operands) == 1 and len(dict(numbers)) == len(numbers):
            return name, operands.pop(), [number for _, number in sorted(numbers)]
    return None


@functools.cache
def _traced() -> dict[str, Value]:
    builder = Builder()
    with builder.active():
        x = Tensor(builder.given("x", "float", (1,)))
        return {name: function(x)._value() for name, function in _PATTERNS.items()}


def _matches(
    pattern: Value, value: Value, operands: set[Value], numbers: set[tuple[float, float]]
) -> bool:
    match pattern.primitive, value.primitive:
        case None, _:
            operands.add(value)
            return value.dtype == "float"
        case Constant(_, (blank,)), Constant((), (number,)) if blank in (_A, _B):
            numbers.add((blank, number))
            return True
    return pattern.primitive == value.primitive and all(
        _matches(pattern.operand(i), value.operand(i), operands, numbers)
        for i in range(len(pattern.operands))
    )
