"""Operations that rearrange values. Most are views, and cost nothing in forward."""

import math
from dataclasses import dataclass

from sparkdl.graph import Emitter, Gradients, Lowered, Primitive, Shape, View, axis_of


class Movement(Primitive):
    only_moves = True


def _reshaped(emit: Emitter, x: View, shape: Shape) -> Lowered:
    return emit.dense(x).reshape(*shape), lambda dy: [emit.dense(dy).reshape(*x.shape)]


@dataclass(frozen=True)
class Reshape(Movement, name="reshape"):
    """As in ONNX, 0 keeps the operand's size on that axis, and -1 takes what is left."""

    shape: Shape

    def lower(self, emit: Emitter, x: View) -> Lowered:
        shape = [x.shape[i] if n == 0 and i < x.rank else n for i, n in enumerate(self.shape)]
        known = math.prod(size for size in shape if size > 0)
        if -1 in shape and x.size % known == 0:
            shape[shape.index(-1)] = x.size // known
        if min(shape, default=1) < 1 or math.prod(shape) != x.size:
            raise ValueError(f"expected a size that can be reshaped to {self.shape}")
        return _reshaped(emit, x, tuple(shape))


@dataclass(frozen=True)
class Flatten(Movement, name="flatten"):
    first: int
    last: int

    def lower(self, emit: Emitter, x: View) -> Lowered:
        first, end = axis_of(self.first, x.rank), axis_of(self.last, x.rank) + 1
        if first >= end:
            raise ValueError(f"expected start_dim <= end_dim, got {self.first} and {self.last}")
        return _reshaped(emit, x, (*x.shape[:first], math.prod(x.shape[first:end]), *x.shape[end:]))


@dataclass(frozen=True)
class Permute(Movement, name="permute"):
    order: tuple[int, ...]

    def lower(self, emit: Emitter, x: View) -> Lowered:
        order = [axis_of(axis, x.rank) for axis in self.order]
        if sorted(order) != list(range(x.rank)):
            raise ValueError(f"expected each of {x.rank} axes once, got {self.order}")
        return x.permute(order), lambda dy: [dy.permute([order.index(i) for i in range(x.rank)])]


@dataclass(frozen=True)
class Unsqueeze(Movement, name="unsqueeze"):
    axis: int

    def lower(self, emit: Emitter, x: View) -> Lowered:
        axis = axis_of(self.axis, x.rank + 1)
        return x.unsqueeze(axis), lambda dy: [dy.select(axis, 0)]


def _scattered(emit: Emitter, x: View, axis: int, indices: range, dy: View) -> Gradients:
    if len(indices) == x.shape[axis]:
        return [dy]
    dx = emit.zeroed(emit.like(x))
    emit.copy(dx.narrow(axis, indices), dy)
    return [dx]


@dataclass(frozen=True)
class Slice(Movement, name="slice"):
    axis: int
    start: int | None
    stop: int | None
    step: int = 1

    def lower(self, emit: Emitter, x: View) -> Lowered:
        axis = axis_of(self.axis, x.rank)
        if self.step < 1:
            raise ValueError(f"expected a step of at least 1, got {self.step}")
        indices = range(x.shape[axis])[self.start : self.stop : min(self.step, x.shape[axis])]
        if not indices:
            raise ValueError(f"expected {self.start}:{self.stop} to keep some of axis {axis}")
        return x.narrow(axis, indices), lambda dy: _scattered(emit, x, axis, indices, dy)


@dataclass(frozen=True)
class Select(Movement, name="select"):
    """One index of an axis, which is dropped."""

    axis: int
    index: int

    def lower(self, emit: Emitter, x: View) -> Lowered:
        axis = axis_of(self.axis, x.rank)
        size = x.shape[axis]
        if not -size <= self.index < size:
            raise ValueError(f"expected an index from {-size} to {size - 1}, got {self.index}")
        indices = range(self.index % size, self.index % size + 1)

        def backward(dy: View) -> Gradients:
            return _scattered(emit, x, axis, indices, dy.unsqueeze(axis))

        return x.select(axis, indices.start), backward


@dataclass(frozen=True)
class Concatenate(Movement, name="concatenate"):
    axis: int

    def lower(self, emit: Emitter, *parts: View) -> Lowered:
        first = parts[0]
        axis = axis_of(self.axis, first.rank)
        if len({(part.rank, part.shape[:axis], part.shape[axis + 1 :]) for part in parts}) > 1:
            shapes = " and ".join(str(part.shape[1:]) for part in parts)
            raise ValueError(f"expected shapes that differ on axis {axis} alone, got {shapes}")
        spans, end = [], 0
        for part in parts:
            spans.append(range(end, end := end + part.shape[axis]))
        shape = (*first.shape[:axis], end, *first.shape[axis + 1 :])
        y = emit.new(shape, max(part.order for part in parts), first.dtype)
        for part, span in zip(parts, spans, strict=True):
            emit.copy(y.narrow(axis, span), part)
        return y, lambda dy: [dy.narrow(axis, span) for span in spans]


@dataclass(frozen=True)
class Pad(Primitive, name="pad"):
    """Zeros before and after each of the last axes."""

    before: tuple[int, ...]
    after: tuple[int, ...]

    def lower(self, emit: Emitter, x: View) -> Lowered:
        first = x.rank - len(self.before)
        if first < 1 or min(self.before + self.after, default=0) < 0:
            raise ValueError(f"expected {len(self.before)} axes or more, and no negative padding")
        sides = zip(x.shape[first:], self.before, self.after, strict=True)
        y = emit.zeroed(emit.new((*x.shape[:first], *map(sum, sides)), x.order))

        def inside(view: View) -> View:
            for axis, before in enumerate(self.before, first):
                view = view.narrow(axis, range(before, before + x.shape[axis]))
            return view

        emit.copy(inside(y), x)
        return y, lambda dy: [inside(dy)]
