"""Computing only the part of a value that a later slice takes.

A transformer that classifies by its first token, `x[:, 0]`, needs its last layer for that token
alone. So a slice is moved back through every operation that works on each place by itself, for as
long as nothing else reads more.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from sparkdl.engine.specialize import Specializer
from sparkdl.graph import Node, Shape, Value
from sparkdl.graph.primitive import needed
from sparkdl.primitives.elementwise import Cast, Detach, Elementwise
from sparkdl.primitives.movement import Permute, Reshape, Slice
from sparkdl.primitives.normalization import LayerNorm, Softmax
from sparkdl.primitives.product import MatMul
from sparkdl.primitives.reductions import Reduce


class _Part(NamedTuple):
    """`axis` is seen as three, of sizes (`outer`, `size`, the rest), since a reshape may have
    merged it with its neighbours. The part is the `taken` places of the middle one."""

    axis: int
    outer: int
    size: int
    taken: range

    def shape_in(self, shape: Shape) -> Shape:
        length = shape[self.axis] // self.size * len(self.taken)
        return (*shape[: self.axis], length, *shape[self.axis + 1 :])


_Parts = Sequence[_Part | None]  # of a node's operands. None is the whole.


def narrowed(b: Specializer, outputs: Sequence[Value]) -> list[Value]:
    """Values equal to `outputs`. They are the same ones unless that makes a product smaller."""
    if not any(isinstance(node.primitive, Slice) for node in b.nodes):
        return [*outputs]
    whole = [x.name for x in (*outputs, *b.moments) if x]
    nodes = needed(b.nodes, whole)
    wanted: dict[str, _Part | None] = dict.fromkeys(whole)
    reads: dict[str, _Parts] = {}  # for each result that can be made from parts of its operands
    for node in reversed(nodes):
        result = b.values[node.outputs[0]]
        parts = _operand_parts(result, wanted.get(result.name))
        if parts:
            reads[result.name] = parts
        for name, part in zip(node.inputs, parts or [None] * len(node.inputs), strict=True):
            if name and wanted.setdefault(name, part) != part:
                wanted[name] = None
    if not any(isinstance(b.values[name].primitive, MatMul) for name in reads):
        return [*outputs]

    rewrite = _Rewrite(b)
    for node in nodes:
        rewrite.add(node, reads.get(node.outputs[0]), wanted.get(node.outputs[0]))
    b.moments[:] = [x and rewrite.read(x) for x in b.moments]
    return [rewrite.read(x) for x in outputs]


def _operand_parts(result: Value, part: _Part | None) -> _Parts | None:
    """What `part` of the result is made from, or None if that takes all of the operands."""
    primitive = result.primitive
    if isinstance(primitive, Slice):
        shape = result.operand().shape
        axis, taken = primitive.axis % len(shape), primitive.taken(shape)
        small = taken.step == 1 and 2 * len(taken) <= shape[axis]
        return [_Part(axis, 1, shape[axis], taken)] if small else None
    if part is None:
        return None
    back = result.rank - part.axis  # counted from the end, as broadcasting does

    def broadcast(x: Value | None) -> _Part | None:
        spans = x and x.rank >= back and x.shape[-back] > 1
        return part._replace(axis=x.rank - back) if x and spans else None

    match primitive:
        case Elementwise() | Cast():
            return [*map(broadcast, result.operands)]
        case LayerNorm() if back > len(primitive.shape):
            return [*map(broadcast, result.operands)]
        case Softmax() if part.axis != primitive.axis % result.rank:
            return [part]
        case MatMul() if back > 1:
            a, *rest = map(broadcast, result.operands)
            return [a, *(x if back > 2 else None for x in rest)]
        case Reduce():
            others = [i for i in range(result.operand().rank) if i not in primitive.axes]
            return [part if primitive.keep else part._replace(axis=others[part.axis])]
        case Permute():
            return [part._replace(axis=primitive.order[part.axis])]
        case Reshape():
            return _before_reshape(part, result.shape, result.operand().shape)
    return None


def _before_reshape(part: _Part, after: Shape, before: Shape) -> _Parts | None:
    outer = math.prod(after[: part.axis]) * part.outer
    for axis, size in enumerate(before):
        within, rest = divmod(outer, math.prod(before[:axis]))
        if not rest and size % (within * part.size) == 0:
            return [part._replace(axis=axis, outer=within)]
    return None


class _Rewrite:
    """Adds again each node that makes only a part, or that reads what was added again."""

    def __init__(self, b: Specializer) -> None:
        self._b = b
        self._made: dict[str, Value] = {}

    def add(self, node: Node, parts: _Parts | None, part: _Part | None) -> None:
        b, primitive = self._b, node.primitive
        result, b.layer = b.values[node.outputs[0]], (node.path, node.kind)
        if not parts and self._made.keys().isdisjoint(node.inputs):
            return
        pairs = zip(result.operands, parts or [None] * len(node.inputs), strict=True)
        operands = [x and self.read(x, each) for x, each in pairs]
        if parts and isinstance(primitive, Slice):
            made = [*filter(None, operands)]
        elif parts and part and isinstance(primitive, Reshape):
            made = b.add(Reshape(part.shape_in(result.shape)), operands)
        else:
            made = b.add_as_is(primitive, operands)
        self._made.update(zip(node.outputs, made, strict=True))

    def read(self, old: Value, part: _Part | None = None) -> Value:
        b, x = self._b, self._made.get(old.name, old)
        if x.tracked and not old.tracked:
            x = b.one(Detach(), x)
        if part is None or x.shape != old.shape:
            return x
        axis, outer, size, taken = part
        if size == x.shape[axis]:
            return b.one(Slice(axis, taken.start, taken.stop), x)
        apart = b.one(Reshape((math.prod(x.shape[:axis]) * outer, size, -1)), x)
        cut = b.one(Slice(1, taken.start, taken.stop), apart)
        return b.one(Reshape(part.shape_in(x.shape)), cut)
