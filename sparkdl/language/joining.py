"""Joining tensors along an axis, cutting them apart, and what is made of both."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

from sparkdl import _checks
from sparkdl.graph import Size
from sparkdl.language.conditions import where
from sparkdl.language.making import arange, ones_like
from sparkdl.language.movement import listed, pinned, sliced
from sparkdl.language.tensor import Axes, Tensor, apply, as_tensor, function, method, promoted
from sparkdl.primitives.indexing import Take
from sparkdl.primitives.movement import Concatenate, Pad


@function
def cat(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Join tensors along an axis, which cannot be the batch's."""
    parts = promoted(*_checked(tensors))
    return apply(Concatenate(parts[0]._row_axis(dim)), *parts)


@function
def concat(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    return cat(tensors, dim)


@function
def concatenate(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    return cat(tensors, dim)


@function
def hstack(tensors: Sequence[Tensor]) -> Tensor:
    return cat(tensors, int(_checked(tensors)[0].ndim > 1))


@function
def stack(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Join tensors of one shape along a new axis."""
    return cat([tensor.unsqueeze(dim) for tensor in _checked(tensors)], dim)


def _checked(tensors: Sequence[Tensor]) -> Sequence[Tensor]:
    several = isinstance(tensors, list | tuple) and len(tensors) > 0
    if not (several and all(isinstance(tensor, Tensor) for tensor in tensors)):
        _checks.refuse("tensors", "a list of the tensors inside a forward", tensors)
    return tensors


@method
def split(input: Tensor, split_size: int | Sequence[int], dim: int = 0) -> tuple[Tensor, ...]:
    """Into parts of one size, of which the last may be smaller, or of each of several."""
    axis = input._row_axis(dim)
    size = input.shape[axis]
    if isinstance(split_size, Sequence):
        ends = list(accumulate(_checks.sizes("split_size", split_size), initial=0))
        if ends[-1] != size:
            _checks.refuse("split_size", f"sizes that add up to {size}", split_size)
    else:
        ends = [*range(0, size, _checks.integer("split_size", split_size)), size]
    whole = pinned(input, axis)
    return tuple(sliced(whole, axis, start, stop) for start, stop in pairwise(ends))


@method
def chunk(input: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    size = input.shape[input._row_axis(dim)]
    return split(input, -(-size // _checks.integer("chunks", chunks)), dim)


@method
def unbind(input: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
    whole = pinned(input, axis := input._row_axis(dim))
    return tuple(whole.select(axis, i) for i in range(whole.shape[axis]))


@method
def roll(input: Tensor, shifts: Axes, dims: Axes | None = None) -> Tensor:
    if dims is None:
        return roll(input.flatten(), shifts, 0).view_as(input)
    if len(listed(shifts)) != len(listed(dims)):
        _checks.refuse("shifts", f"one for each of dims {dims}", shifts)
    for shift, dim in zip(listed(shifts), listed(dims), strict=True):
        shift = _checks.integer("shifts", shift, -_checks.LARGEST_INTEGER)
        size = input.shape[axis := input._row_axis(dim)]
        if isinstance(size, Size):
            input = apply(Take(axis), input, (arange(size) - shift) % size)
            continue
        if abs(shift) >= size:
            input, shift = pinned(input, axis), shift % size
        if shift:
            input = cat([sliced(input, dim, -shift, None), sliced(input, dim, None, -shift)], dim)
    return input.clone()


@method
def diff(input: Tensor, n: int = 1, dim: int = -1) -> Tensor:
    for _ in range(_checks.integer("n", n, 0)):
        later, earlier = sliced(input, dim, 1, None), sliced(input, dim, None, -1)
        input = later != earlier if input.dtype == "bool" else later - earlier
    return input.clone()


def pad(
    input: Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None
) -> Tensor:
    """`pad` is (before, after) for the last axis, then for the one before it, and so on.
    A negative amount crops."""
    _checks.choice("mode", mode, ("constant", "reflect", "replicate", "circular"))
    amounts = [_checks.integer("pad", each, -_checks.LARGEST_INTEGER) for each in listed(pad)]
    if len(amounts) % 2 or len(amounts) > 2 * input.ndim:
        _checks.refuse("pad", f"two amounts for each of at most {input.ndim} axes", pad)
    if value and mode != "constant":
        _checks.refuse("value", f'none with mode="{mode}"', value)
    sides = list(enumerate(zip(amounts[::2], amounts[1::2], strict=True), 1))
    if mode == "circular":  # which wraps what is left after the crop
        input = _cropped(input, sides)
    if mode == "constant":
        padding = Pad(*(tuple(max(n, 0) for n in amounts[i::2][::-1]) for i in (0, 1)))
        padded = apply(padding, input)
        if value:
            inside = apply(padding, ones_like(input, dtype="bool"))
            padded = where(inside, padded, as_tensor(value, input.dtype))
        return _cropped(padded, sides)
    for back, (before, after) in sides:
        parts = _border(input, -back, before, mode, True), _border(input, -back, after, mode, False)
        input = cat([*parts[0], input, *parts[1]], -back) if any(parts) else input
    return (input if mode == "circular" else _cropped(input, sides)).clone()


def _cropped(x: Tensor, sides: Sequence[tuple[int, tuple[int, int]]]) -> Tensor:
    for back, (before, after) in reversed(sides):
        x = sliced(x, -back, -min(before, 0) or None, min(after, 0) or None)
    return x


def _border(x: Tensor, dim: int, amount: int, mode: str, before: bool) -> list[Tensor]:
    if amount <= 0:
        return []
    if mode == "replicate":
        edge = sliced(x, dim, *((None, 1) if before else (-1, None)))
        return [edge.repeat_interleave(amount, dim)]
    most = x.shape[x._row_axis(dim)] - (mode == "reflect")
    if amount > most:
        _checks.refuse("pad", f'at most {most} on axis {dim} with mode="{mode}"', amount)
    if mode == "circular":
        return [sliced(x, dim, *((-amount, None) if before else (None, amount)))]
    return [sliced(x, dim, *((amount, 0) if before else (-2, -2 - amount)), -1)]
