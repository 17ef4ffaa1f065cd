"""A builder that simplifies each node as it is added, for a graph whose sizes are all numbers.

Movement comes out as Reshape, Permute, Slice and Expand alone, and none is of its own kind again.
Equal nodes are made once. What a rule passes over stays, until a plan drops all that is not needed.
"""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, TypeVar

from sparkdl.graph import Builder, Primitive, Shape, Value
from sparkdl.primitives.elementwise import Cast, Constant, Detach, Elementwise
from sparkdl.primitives.movement import (
    Concatenate,
    Expand,
    Flatten,
    Pad,
    Permute,
    Reshape,
    Select,
    Slice,
    Unsqueeze,
)
from sparkdl.primitives.reductions import Reduce

# Takes the builder, a primitive and its operands. Gives the results, or None to leave the node.
Rule = Callable[..., Value | list[Value] | None]
R = TypeVar("R", bound=Rule)

_RULES: dict[type[Primitive], Rule] = {}


def rewrites(*kinds: type[Primitive]) -> Callable[[R], R]:
    def register(rule: R) -> R:
        _RULES.update(dict.fromkeys(kinds, rule))
        return rule

    return register


class Simplifier(Builder):
    def __init__(self, sizes: Mapping[str, int] | None = None, precision: str = "float32") -> None:
        super().__init__(sizes, precision)
        self._made: dict[Hashable, list[Value]] = {}

    def add(self, primitive: Primitive, operands: Sequence[Value | None]) -> list[Value]:
        rule = _RULES.get(type(primitive))
        found = rule and rule(self, primitive, *operands)
        if found:
            return found if isinstance(found, list) else [found]
        return self.add_as_is(primitive, operands)

    def add_as_is(self, primitive: Primitive, operands: Sequence[Value | None]) -> list[Value]:
        results = self._made.get(key := (primitive, *operands))
        if results is None:
            results = self._made[key] = super().add(primitive, operands)
        return results

    def one(self, primitive: Primitive, *operands: Value | None) -> Value:
        return self.add(primitive, operands)[0]


def _under(kind: type[Primitive], x: Value) -> Value:
    """What `x` was made from, if that was by a primitive of this kind."""
    return x.operand() if x.node and type(x.node.primitive) is kind else x


def _number(x: Value) -> float | None:
    primitive = x.primitive
    return primitive.values[0] if isinstance(primitive, Constant) and not x.shape else None


@rewrites(Detach)
def _detach(b: Simplifier, _: Detach, x: Value) -> Value:
    """The same name, and so the same memory. It has no node through which a rule could see."""
    return Value(x.dtype, x.shape, x.name, b) if x.tracked else x


@rewrites(Reshape, Flatten, Unsqueeze)
def _reshape(b: Simplifier, primitive: Primitive, x: Value, *like: Value) -> Value:
    shape = b.infer(primitive, [x, *like])[0].shape
    x = _under(Reshape, x)
    if shape == x.shape:
        return x
    if not _under(Expand, x).shape and x.shape:
        return _expanded(b, x.operand(), shape)
    return b.add_as_is(Reshape(shape), [x])[0]


@rewrites(Expand)
def _expand(b: Simplifier, primitive: Expand, x: Value, *like: Value) -> Value:
    return _expanded(b, _under(Expand, x), b.infer(primitive, [x, *like])[0].shape)


def _expanded(b: Simplifier, x: Value, shape: Shape) -> Value:
    return x if x.shape == shape else b.add_as_is(Expand(shape), [x])[0]


@rewrites(Permute)
def _permute(b: Simplifier, primitive: Permute, x: Value) -> Value:
    order = primitive.order
    if isinstance(before := x.primitive, Permute):
        x, order = x.operand(), tuple([before.order[axis] for axis in order])
    return x if order == tuple(range(x.rank)) else b.add_as_is(Permute(order), [x])[0]


@rewrites(Slice)
def _slice(b: Simplifier, primitive: Slice, x: Value) -> Value | None:
    whole = b.infer(primitive, [x])[0].shape == x.shape
    return x if whole and primitive.step > 0 else None


@rewrites(Select)
def _select(b: Simplifier, primitive: Select, x: Value) -> Value:
    shape, start = b.infer(primitive, [x])[0].shape, primitive.index
    return b.one(Reshape(shape), b.one(Slice(primitive.axis, start, start + 1 or None), x))


@rewrites(Concatenate)
def _concatenate(b: Simplifier, _: Concatenate, *parts: Value) -> Value | None:
    return parts[0] if len(parts) == 1 else None


@rewrites(Pad)
def _pad(b: Simplifier, primitive: Pad, x: Value) -> Value | None:
    return x if b.infer(primitive, [x])[0].shape == x.shape else None


@rewrites(Cast)
def _cast(b: Simplifier, primitive: Cast, x: Value) -> Value | None:
    return x if x.dtype == primitive.dtype else _before_expanding(b, primitive, [x])


@rewrites(Elementwise)
def _elementwise(b: Simplifier, primitive: Elementwise, *operands: Value) -> Value | None:
    if primitive.function in ("mul", "div") and _number(operands[1]) == 1:
        return operands[0]
    if primitive.function == "mul" and _number(operands[0]) == 1:
        return operands[1]
    return _before_expanding(b, primitive, operands)


def _before_expanding(b: Simplifier, primitive: Any, operands: Sequence[Value]) -> Value | None:
    """Operands broadcast by themselves, so the work is done on as few values as it can be."""
    for operand in operands:
        if operand.node and type(operand.node.primitive) is Expand:
            shape = b.infer(primitive, operands)[0].shape
            return b.one(Expand(shape), b.one(primitive, *[_under(Expand, x) for x in operands]))
    return None


@rewrites(Reduce)
def _reduce(b: Simplifier, primitive: Reduce, x: Value) -> Value | None:
    shape = b.infer(primitive, [x])[0].shape
    count = math.prod(x.shape[axis] for axis in primitive.axes)
    if count == 1:
        return b.one(Reshape(shape), x)
    if primitive.kind == "sum" and (number := _number(_under(Expand, x))) is not None:
        return _expanded(b, b.one(Constant((), (number * count,), x.dtype)), shape)
    return None
