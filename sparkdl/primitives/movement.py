"""Operations that rearrange values of any dtype. Most are views, and cost nothing.

They hold no size that they can take from their operand, so a graph serves other image sizes.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from sparkdl.graph import Emitter, Primitive, Shape, Size, Sizes, Type, View, axis_of, broadcast
from sparkdl.graph.types import least, quotient, resolved


class Movement(Primitive):
    any_dtype = only_moves = True


def _with_size(x: Type, axis: int, *sizes: Any) -> Type:
    return Type(x.dtype, (*x.shape[:axis], *sizes, *x.shape[axis + 1 :]))


def _reshaped(x: Type, shape: Sizes) -> Type:
    """Follows the rows to their axis in the new shape."""
    before, after = ([i for i, n in enumerate(s) if isinstance(n, Size)] for s in (x.shape, shape))
    if len(before) == len(after) == 1:
        inner, axis = x.shape[before[0]].inner, after[0]
        if inner:
            inner = quotient(
                inner * math.prod(x.shape[before[0] + 1 :]), math.prod(shape[axis + 1 :])
            )
            inner = inner if inner and shape[axis].factor % inner == 0 else 0
        shape = (*shape[:axis], replace(shape[axis], inner=inner), *shape[axis + 1 :])
    return Type(x.dtype, shape)


@dataclass(frozen=True)
class Reshape(Movement, name="reshape"):
    """To `shape`, or to that of `like`. As in ONNX, 0 keeps the operand's size on that axis, and -1
    takes what is left."""

    shape: tuple[int | Size, ...]
    shape_only = (1,)

    def sized(self, sizes: Mapping[str, int]) -> Primitive:
        return Reshape(resolved(self.shape, sizes))

    def infer(self, x: Type, like: Type | None = None) -> Type:
        wanted = like.shape if like else self.shape
        shape = [x.shape[i] if n == 0 and i < x.rank else n for i, n in enumerate(wanted)]
        if -1 in shape and 0 not in shape:
            shape[shape.index(-1)] = quotient(x.size, math.prod(n for n in shape if n != -1)) or 0
        if min(map(least, shape), default=1) < 1 or math.prod(shape) != x.size:
            raise ValueError(f"expected a size that can be reshaped to {wanted}")
        return _reshaped(x, tuple(shape))

    def lower(self, emit: Emitter, x: View) -> View:
        return emit.reshaped(x, emit.results[0].shape)


@dataclass(frozen=True)
class Flatten(Movement, name="flatten"):
    first: int
    last: int

    def infer(self, x: Type) -> Type:
        first, end = axis_of(self.first, x.rank), axis_of(self.last, x.rank) + 1
        if first >= end:
            raise ValueError(f"expected start_dim <= end_dim, got {self.first} and {self.last}")
        return _reshaped(x, (*x.shape[:first], math.prod(x.shape[first:end]), *x.shape[end:]))


@dataclass(frozen=True)
class Unsqueeze(Movement, name="unsqueeze"):
    axis: int

    def infer(self, x: Type) -> Type:
        axis = axis_of(self.axis, x.rank + 1)
        return Type(x.dtype, (*x.shape[:axis], 1, *x.shape[axis:]))


@dataclass(frozen=True)
class Permute(Movement, name="permute"):
    order: tuple[int, ...]

    def infer(self, x: Type) -> Type:
        if sorted(self.order) != list(range(x.rank)):
            raise ValueError(f"expected each of {x.rank} axes once, got {self.order}")
        return Type(x.dtype, tuple(x.shape[axis] for axis in self.order))

    def lower(self, emit: Emitter, x: View) -> View:
        return x.permute(self.order)


@dataclass(frozen=True)
class Expand(Movement, name="expand"):
    """Broadcasts against `shape`, and against that of `like`."""

    shape: tuple[int | Size, ...]
    shape_only = (1,)

    def sized(self, sizes: Mapping[str, int]) -> Primitive:
        return Expand(resolved(self.shape, sizes))

    def infer(self, x: Type, like: Type | None = None) -> Type:
        return Type(x.dtype, broadcast(x.shape, like.shape if like else (), self.shape))

    def lower(self, emit: Emitter, x: View) -> View:
        return x.broadcast(emit.results[0].shape)


@dataclass(frozen=True)
class Slice(Movement, name="slice"):
    """As Python slices a list. A step of -1 with no ends is a flip."""

    axis: int
    start: int | None
    stop: int | None
    step: int = 1

    def taken(self, shape: Sizes) -> range:
        if self.step == 0:
            raise ValueError("expected a step other than 0")
        indices = range(shape[self.axis])[self.start : self.stop : self.step]
        if not indices:
            raise ValueError(f"expected {self.start}:{self.stop} to keep some of axis {self.axis}")
        return indices if len(indices) > 1 else range(indices[0], indices[0] + 1)

    def infer(self, x: Type) -> Type:
        axis = axis_of(self.axis, x.rank)
        if (self.start, self.stop, self.step) == (None, None, -1):  # which a named size allows
            return Type(x.dtype, x.shape)
        return _with_size(x, axis, len(self.taken(x.shape)))

    def lower(self, emit: Emitter, x: View) -> View:
        return x.narrow(self.axis % x.rank, self.taken(x.shape))


@dataclass(frozen=True)
class Select(Movement, name="select"):
    """One index of an axis, which is dropped."""

    axis: int
    index: int

    def infer(self, x: Type) -> Type:
        axis = axis_of(self.axis, x.rank)
        if not -(size := least(x.shape[axis])) <= self.index < size:
            raise ValueError(f"expected an index from {-size} to {size - 1}, got {self.index}")
        return _with_size(x, axis)


@dataclass(frozen=True)
class Concatenate(Movement, name="concatenate"):
    axis: int

    def infer(self, *parts: Type) -> Type:
        axis = axis_of(self.axis, parts[0].rank)
        others = [_with_size(part, axis, 1) for part in parts]
        if len({(part.dtype, part.rank) for part in parts}) + len({x.shape for x in others}) > 2:
            shapes = " and ".join(str(part.shape[1:]) for part in parts)
            raise ValueError(f"expected shapes that differ on axis {axis} alone, got {shapes}")
        common = Type(parts[0].dtype, broadcast(*[each.shape for each in others]))
        return _with_size(common, axis, sum(part.shape[axis] for part in parts))

    def lower(self, emit: Emitter, *parts: View) -> View:
        y, axis, end = emit.result(0, max(x.order for x in parts)), self.axis % parts[0].rank, 0
        for part in parts:
            emit.copy(y.narrow(axis, range(end, end := end + part.shape[axis])), part)
        return y


@dataclass(frozen=True)
class Pad(Primitive, name="pad"):
    """Zeros before and after each of the last axes."""

    before: tuple[int, ...]
    after: tuple[int, ...]
    any_dtype = True

    def infer(self, x: Type) -> Type:
        first = x.rank - len(self.before)
        if first < 0 or min(self.before + self.after, default=0) < 0:
            raise ValueError(f"expected {len(self.before)} axes or more, and no negative padding")
        sides = zip(x.shape[first:], self.before, self.after, strict=True)
        return Type(x.dtype, (*x.shape[:first], *map(sum, sides)))

    def inside(self, shape: Shape) -> dict[int, range]:
        """Where an operand of `shape` lies in the result, by axis."""
        starts = enumerate(self.before, len(shape) - len(self.before))
        return {axis: range(start, start + shape[axis]) for axis, start in starts}

    def lower(self, emit: Emitter, x: View) -> View:
        y = middle = emit.zeroed(emit.result(0, x.order))
        for axis, indices in self.inside(x.shape).items():
            middle = middle.narrow(axis, indices)
        emit.copy(middle, x)
        return y


@dataclass(frozen=True)
class Unslice(Primitive):
    """The gradient of slices that do not overlap: each part at its `places` among zeros."""

    axis: int
    size: int
    places: tuple[range, ...]

    def infer(self, *parts: Type) -> Type:
        return _with_size(parts[0], self.axis, self.size)

    def lower(self, emit: Emitter, *parts: View) -> View:
        y = emit.result(0, max(part.order for part in parts))
        if sum(map(len, self.places)) < self.size:
            emit.zeroed(y)
        for part, place in zip(parts, self.places, strict=True):
            emit.copy(y.narrow(self.axis, place), part)
        return y
