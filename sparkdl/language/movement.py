"""Giving one tensor's values another shape or order. Most of these cost nothing when they run."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from sparkdl import _checks
from sparkdl.graph import Size, Sizes
from sparkdl.language.tensor import Axes, Tensor, apply, method, method_named, unpacked
from sparkdl.primitives import movement


def sizes_of(name: str, given: tuple[Any, ...], least: int = 1) -> Sizes:
    """A shape as a user gives it. The batch size in it is only a size, and holds no rows."""
    return tuple(
        replace(size, inner=None) if isinstance(size, Size) else _checks.integer(name, size, least)
        for size in unpacked(given)
    )


def listed(dims: Axes) -> Sequence[int]:
    return unpacked((dims,))


def sliced(x: Tensor, dim: int, start: int | None, stop: int | None, step: int = 1) -> Tensor:
    if (start, stop, step) == (None, None, 1):
        return x
    return apply(movement.Slice(x._row_axis(dim), start, stop, step), x)


def pinned(x: Tensor, axis: int) -> Tensor:
    """For what is traced with the size of `axis`: any other size is then refused, not misread."""
    return apply(movement.Reshape((*[0] * axis, x.shape[axis], *[0] * (x.ndim - axis - 1))), x)


def _new_shape(given: tuple[Any, ...]) -> Sizes:
    sizes = sizes_of("shape", given, -1)
    if 0 in sizes or sizes.count(-1) > 1:
        _checks.refuse("shape", "positive sizes and at most one -1", sizes)
    return sizes


@method
@method_named("view")
def reshape(input: Tensor, *shape: Any) -> Tensor:
    sizes = _new_shape(shape)
    if sizes and isinstance(sizes[0], Size) and sizes[:1] == input.shape[:1]:
        sizes = (0, *sizes[1:])
    return apply(movement.Reshape(sizes), input)


@method_named("reshape_as", "view_as")
def reshape_as(input: Tensor, other: Tensor) -> Tensor:
    return apply(movement.Reshape(()), input, other)


@method_named("contiguous", "cpu")
def contiguous(input: Tensor) -> Tensor:
    return input


@method
def clone(input: Tensor) -> Tensor:
    return Tensor(input._value())


@method
def flatten(input: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    if input.ndim == 0:
        return reshape(input, 1)
    return apply(movement.Flatten(input._axis(start_dim), input._axis(end_dim)), input)


@method
def unflatten(input: Tensor, dim: int, sizes: Sequence[Any]) -> Tensor:
    """The axes before `dim` may have other sizes in a run."""
    axis = input._axis(dim)
    rest = _new_shape((*sizes, *input.shape[axis + 1 :]))
    return apply(movement.Reshape((*[0] * axis, *rest)), input) if axis else reshape(input, rest)


@method
def permute(input: Tensor, *dims: Axes) -> Tensor:
    return apply(movement.Permute(tuple(map(input._axis, unpacked(dims)))), input)


@method
def transpose(input: Tensor, dim0: int, dim1: int) -> Tensor:
    order, a, b = list(range(input.ndim)), input._axis(dim0), input._axis(dim1)
    order[a], order[b] = b, a
    return apply(movement.Permute(tuple(order)), input)


@method
def swapaxes(input: Tensor, axis0: int, axis1: int) -> Tensor:
    return transpose(input, axis0, axis1)


@method
def t(input: Tensor) -> Tensor:
    if input.ndim > 2:
        raise ValueError(f"t: expected at most 2 axes, got shape {input.shape}")
    return input.T


@method
def movedim(input: Tensor, source: Axes, destination: Axes) -> Tensor:
    sources, places = ([*map(input._axis, listed(each))] for each in (source, destination))
    order = [axis for axis in range(input.ndim) if axis not in sources]
    for place, axis in sorted(zip(places, sources, strict=True)):
        order.insert(place, axis)
    return input if order == list(range(input.ndim)) else permute(input, order)


@method
def unsqueeze(input: Tensor, dim: int) -> Tensor:
    return apply(movement.Unsqueeze(_checks.integer("dim", dim, -8)), input)


@method
def squeeze(input: Tensor, dim: Axes | None = None) -> Tensor:
    """Without `dim`, drops every axis of size 1. The batch axis always stays."""
    axes = range(input.ndim) if dim is None else map(input._axis, listed(dim))
    for gone, axis in enumerate(sorted({axis for axis in axes if input.shape[axis] == 1})):
        input = select(input, axis - gone, 0)
    return input


@method
def select(input: Tensor, dim: int, index: int) -> Tensor:
    index = _checks.integer("index", index, -_checks.LARGEST_INTEGER)
    return apply(movement.Select(input._row_axis(dim), index), input)


@method
def narrow(input: Tensor, dim: int, start: int, length: int) -> Tensor:
    size = input.shape[input._row_axis(dim)]
    start = _checks.integer("start", start, -size, size - 1) % size
    return sliced(input, dim, start, start + _checks.integer("length", length, 1, size - start))


@method
def flip(input: Tensor, *dims: Axes, **named: Axes) -> Tensor:
    _checks.known_keywords("flip", named, ["dims"])
    for dim in unpacked((*dims, *named.values())):
        input = sliced(input, dim, None, None, -1)
    return clone(input)


@method_named("expand")
def expand(input: Tensor, *sizes: Any) -> Tensor:
    """Stretches axes of size 1, and adds axes in front. -1 keeps an axis as it is."""
    wanted = sizes_of("sizes", sizes, -1)
    own = (None,) * (len(wanted) - input.ndim) + input.shape
    pairs = list(zip(own, wanted, strict=False))
    if len(own) != len(wanted) or any(
        n in (0, -1) if old is None else n not in (-1, old) and (old != 1 or n == 0)
        for old, n in pairs
    ):
        raise ValueError(f"expected sizes to which {input.shape} can expand, got {wanted}")
    return apply(movement.Expand(tuple(1 if n in (-1, old) else n for old, n in pairs)), input)


@method_named("expand_as")
def expand_as(input: Tensor, other: Tensor) -> Tensor:
    result = apply(movement.Expand(()), input, other)
    if result.shape != other.shape:
        raise ValueError(f"expected sizes to which {input.shape} can expand, got {other.shape}")
    return result


@method
def broadcast_to(input: Tensor, size: Sequence[Any]) -> Tensor:
    return expand(input, size)


def _repeated(x: Tensor, axis: int, count: Any, interleave: bool) -> Tensor:
    if count == 1:
        return x
    sizes = [-1] * x.ndim
    sizes.insert(axis + interleave, count)
    return flatten(expand(unsqueeze(x, axis + interleave), sizes), axis, axis + 1)


@method_named("repeat")
def repeat(input: Tensor, *repeats: Any) -> Tensor:
    counts = sizes_of("repeats", repeats)
    if len(counts) < input.ndim:
        _checks.refuse("repeats", f"a count for each of {input.ndim} axes", counts)
    while input.ndim < len(counts):
        input = unsqueeze(input, 0)
    for axis, count in enumerate(counts):
        input = _repeated(input, axis, count, interleave=False)
    return clone(input)


@method
def tile(input: Tensor, *dims: Any) -> Tensor:
    """As `repeat`, with a count of 1 for the first axes if there are too few."""
    counts = unpacked(dims)
    return repeat(input, *[1] * (input.ndim - len(counts)), *counts)


@method
def repeat_interleave(input: Tensor, repeats: int, dim: int | None = None) -> Tensor:
    input, dim = (flatten(input), 0) if dim is None else (input, dim)
    count = _checks.integer("repeats", repeats)
    return clone(_repeated(input, input._axis(dim), count, interleave=True))
