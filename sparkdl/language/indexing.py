"""Picking values by their places."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sparkdl import _checks
from sparkdl.graph import Size, broadcast
from sparkdl.language.conditions import where
from sparkdl.language.integers import as_integers
from sparkdl.language.making import arange, eye
from sparkdl.language.movement import pinned, sliced
from sparkdl.language.recorder import numbers_rows
from sparkdl.language.tensor import (
    Operand,
    Tensor,
    apply,
    as_tensor,
    dtype_of,
    function,
    method,
    method_named,
)
from sparkdl.primitives.elementwise import Arange
from sparkdl.primitives.indexing import Gather, OneHot, Take


@method_named("__getitem__")
def _indexed(input: Tensor, key: Any) -> Tensor:
    """Integers, slices, `None`, `...`, and tensors, arrays or lists of integers."""
    axis, indices = 0, {}
    for part in spelled_out(key, input.ndim):
        if part is None:
            input, axis = input.unsqueeze(axis), axis + 1
        elif isinstance(part, slice):
            input, axis = _sliced(input, axis, part), axis + 1
        elif isinstance(part, Tensor | list | tuple | range | np.ndarray):
            if dtype_of(part) == "bool":
                raise ValueError(
                    "expected an index of integers, got a mask, which would make the shape depend "
                    "on the values: use where or masked_fill"
                )
            indices[axis], axis = as_integers(part, "indices"), axis + 1
        else:
            input = input.select(axis, part)
    if len(indices) == 1:
        ((axis, index),) = indices.items()
        return apply(Take(input._row_axis(axis)), input, index)
    return _picked(input, indices) if indices else input


def spelled_out(key: Any, rank: int) -> list[Any]:
    """The parts of an index, with whole slices for `...`."""
    parts = key if isinstance(key, tuple) else (key,)
    skipped = rank - sum(part is not None and part is not ... for part in parts)
    if skipped < 0 or sum(part is ... for part in parts) > 1:
        _checks.refuse("index", f"at most {rank} indices and one ...", key)
    return [each for part in parts for each in ([slice(None)] * skipped if part is ... else [part])]


def _sliced(x: Tensor, axis: int, part: slice) -> Tensor:
    if part.stop == x.shape[axis] and isinstance(part.stop, Size):
        part = slice(part.start, None, part.step)
    start, stop, step = (
        _checks.optional_integer("slice", each, -_checks.LARGEST_INTEGER)
        for each in (part.start, part.stop, part.step)
    )
    if step is not None and step < 1:
        raise ValueError(f"expected a step of at least 1, got {step}; flip reverses an axis")
    return sliced(x, axis, start, stop, step or 1)


def _picked(x: Tensor, indices: Mapping[int, Tensor]) -> Tensor:
    """As in NumPy, the indices broadcast together. Their axes stand where the indexed ones did if
    those are neighbours, and otherwise first."""
    axes, given = list(indices), list(indices.values())
    shape = broadcast(*(index.shape for index in given))
    x, first = x.movedim(axes, range(len(axes))), given[0]
    rest = x.shape[len(axes) :]
    by_row = numbers_rows(first._value()) and first.shape == (x.shape[0], *[1] * (len(shape) - 1))
    flat = None
    for axis, index in list(enumerate(given))[by_row:]:
        size = x.shape[x._row_axis(axis)]
        if len(given) - by_row > 1:  # each index is checked, and counted from the start
            x, index = pinned(x, axis), apply(Take(0), apply(Arange(size)), index)
        flat = index if flat is None else flat * size + index
    assert flat is not None
    x = x.flatten(int(by_row), len(axes) - 1)
    if by_row:
        flat = flat.expand(shape).reshape(shape[0], -1, *[1] * len(rest))
        picked = apply(Gather(1), x, flat).reshape(*shape, *rest)
    else:
        picked = apply(Take(0), x, flat)
    place = axes[0] if axes[-1] - axes[0] < len(axes) else 0
    return picked.movedim(range(len(shape)), range(place, place + len(shape)))


@method
def index_select(input: Tensor, dim: int, index: Operand) -> Tensor:
    index = as_integers(index, "indices")
    if index.ndim > 1:
        raise ValueError(f"expected an index of one axis, got shape {index.shape}")
    return apply(Take(input._row_axis(dim)), input, index.flatten())


@method
def gather(input: Tensor, dim: int, index: Operand) -> Tensor:
    """y[i, j, k] = input[i, index[i, j, k], k], for a `dim` of 1."""
    index, axis = as_integers(index, "indices"), input._row_axis(dim)
    for other, (size, wanted) in enumerate(zip(input.shape, index.shape, strict=False)):
        if other != axis and size != wanted:
            input = sliced(input, other, None, wanted.__index__())
    return apply(Gather(axis), input, index)


@method
def take_along_dim(input: Tensor, indices: Operand, dim: int) -> Tensor:
    """As `gather`, but the other axes broadcast."""
    index, axis = as_integers(indices, "indices"), input._row_axis(dim)
    shape = broadcast(*((*x.shape[:axis], 1, *x.shape[axis + 1 :]) for x in (input, index)))
    return apply(Gather(axis), input.expand(*shape[:axis], -1, *shape[axis + 1 :]), index)


def _aimed(x: Tensor, dim: int, index: Operand, src: Operand) -> tuple[Tensor, Tensor, int]:
    """Whether each index is each place of the axis, along a new last one, and the value that goes
    there. So the work is that of comparing every index with every place."""
    index, axis = as_integers(index, "indices"), x._row_axis(dim)
    values = as_tensor(src, x.dtype)
    if (*index.shape[:axis], x.shape[axis], *index.shape[axis + 1 :]) != x.shape:
        raise ValueError(
            f"expected an index that differs from {x.shape} on axis {axis} alone, got {index.shape}"
        )
    values = values[tuple(map(slice, index.shape))] if values.ndim else values
    return apply(OneHot(x.shape[axis]), index), values.expand_as(index), axis


@method
def scatter(
    input: Tensor, dim: int, index: Operand, src: Operand | None = None, *, value: float = 0
) -> Tensor:
    """A copy with y[i, index[i, j, k], k] = src[i, j, k], for a `dim` of 1. Later repeats win."""
    hits, values, axis = _aimed(input, dim, index, value if src is None else src)
    turns = arange(1, values.shape[axis] + 1.0).view(-1, *[1] * (input.ndim - axis))
    last = (hits * turns).amax(axis).movedim(-1, axis) - 1
    return where(last < 0, input, gather(values, axis, last.relu().long()))


@method
def scatter_add(input: Tensor, dim: int, index: Operand, src: Operand) -> Tensor:
    """A copy with y[i, index[i, j, k], k] += src[i, j, k], for a `dim` of 1."""
    hits, values, axis = _aimed(input, dim, index, src)
    return input + where(hits, values[..., None], 0).sum(axis).movedim(-1, axis).type_as(input)


@function
def bucketize(input: Operand, boundaries: Operand, *, right: bool = False) -> Tensor:
    """How many of the `boundaries` are below each value, or with `right` not above it."""
    x, edges = as_tensor(input)[..., None], as_tensor(boundaries)
    return (~(x < edges if right else x <= edges)).float().sum(-1).long()


def one_hot(tensor: Operand, num_classes: int = -1) -> Tensor:
    if num_classes == -1:
        raise ValueError("one_hot: expected num_classes, since shapes cannot depend on the values")
    hits = apply(OneHot(num_classes), as_integers(tensor, "classes"))
    hits._row_axis(-1)
    return hits.long()


@method_named("unfold")
def unfold(input: Tensor, dimension: int, size: int, step: int) -> Tensor:
    """The windows of `size` along an axis, `step` apart. A window's values are a new last axis."""
    length = input.shape[axis := input._row_axis(dimension)]
    size, step = _checks.integer("size", size, 1, length), _checks.integer("step", step)
    places = np.arange(0, length - size + 1, step)[:, None] + np.arange(size)
    return apply(Take(axis), pinned(input, axis), places).movedim(axis + 1, -1)._viewing(input)


def _offsets(x: Tensor) -> Tensor:
    """How far above the main diagonal each place of the last two axes is."""
    rows, columns = (arange(x.shape[x._row_axis(dim)], dtype="float") for dim in (-2, -1))
    return columns - rows[:, None]


@method
def tril(input: Tensor, diagonal: int = 0) -> Tensor:
    return where(_offsets(input) <= diagonal, input, False)


@method
def triu(input: Tensor, diagonal: int = 0) -> Tensor:
    return where(_offsets(input) >= diagonal, input, False)


@method
def diagonal(input: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    """A diagonal of two axes, `offset` above the main one, as a new last axis."""
    x = input.movedim((dim1, dim2), (-2, -1))
    if offset or x.shape[-2] != x.shape[-1]:
        x = x[..., max(-offset, 0) :, max(offset, 0) :]
        x = pinned(pinned(x, x.ndim - 2), x.ndim - 1)[..., : x.shape[-1], : x.shape[-2]]
    places = arange(x.shape[x._row_axis(-1)]).reshape(*[1] * (x.ndim - 2), -1, 1)
    return apply(Gather(x.ndim - 1), x, places)[..., 0]._viewing(input)


@method
def diag_embed(input: Tensor) -> Tensor:
    """Matrices with the last axis as their diagonal."""
    return where(eye(input.shape[input._row_axis(-1)], dtype="bool"), input[..., None], False)


@method
def diag(input: Tensor) -> Tensor:
    """A matrix from its diagonal, or the diagonal of a matrix."""
    return diag_embed(input) if input.ndim == 1 else diagonal(input).clone()
