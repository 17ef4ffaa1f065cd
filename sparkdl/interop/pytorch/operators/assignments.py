"""What `x[...] = y` and other changes in place become: a new tensor, with a part replaced."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sparkdl import ops
from sparkdl.graph import Size, broadcast
from sparkdl.interop.pytorch.operators.core import joined
from sparkdl.interop.pytorch.operators.table import aten, namesakes
from sparkdl.language import Tensor, as_tensor
from sparkdl.language.movement import sliced
from sparkdl.language.recorder import numbers_rows

namesakes(ops, "scatter.src scatter.value scatter_add")


@aten("copy")
def _copy(x: Tensor, source: Tensor, non_blocking: bool = False) -> Any:
    return as_tensor(source, x.dtype).expand_as(x)


@aten("slice_scatter")
def _slice_scatter(
    x: Tensor, part: Tensor, dim: int = 0, start: Any = None, end: Any = None, step: int = 1
) -> Any:
    if part is None or part.shape == x.shape:
        return x if part is None else part
    size = x.shape[dim := x._row_axis(dim)]
    places = range(size)[start:end:step]
    if step > 1:
        sources = np.arange(size)
        sources[places] = size + np.arange(len(places))
        return joined([x, part], dim).index_select(dim, sources)
    before = sliced(x, dim, None, places.start) if places.start else None
    after = sliced(x, dim, places.stop, None) if places.stop < size else None
    return joined([before, part, after], dim)


@aten("select_scatter")
def _select_scatter(x: Tensor, part: Tensor, dim: int, index: int) -> Any:
    return _slice_scatter(x, part.unsqueeze(dim % x.ndim), dim, index, index + 1 or None)


@aten("diagonal_scatter")
def _diagonal_scatter(x: Tensor, part: Tensor, offset: int = 0, a: int = 0, b: int = 1) -> Any:
    places = np.arange(part.shape[-1])
    indices = [as_tensor(places + max(each, 0)) for each in (-offset, offset)]
    moved = _index_put(x.movedim((a, b), (-2, -1)), [*[None] * (x.ndim - 2), *indices], part)
    return moved.movedim((-2, -1), (a, b))


@aten("index_put")
def _index_put(
    x: Tensor, indices: Sequence[Tensor | None], values: Tensor, accumulate: bool = False
) -> Any:
    given = {axis: index for axis, index in enumerate(indices) if index is not None}
    first, values = min(given), as_tensor(values, x.dtype)
    masks = [index for index in given.values() if index.dtype == "bool"]
    if masks and len(given) == 1:
        mask, rest = masks[0], x.ndim - first - masks[0].ndim
        if math.prod(values.shape[: max(values.ndim - rest, 0)]) == 1:
            values = values.reshape(values.shape[max(values.ndim - rest, 0) :])
            return ops.where(mask[(..., *[None] * rest)], x + values if accumulate else values, x)
    if masks or max(given) - first >= len(given):
        raise ValueError("expected one value for a mask, or indices on neighbouring axes")
    return _placed(x, first, list(given.values()), values, accumulate)


def _placed(x: Tensor, first: int, indices: list[Tensor], values: Tensor, accumulate: bool) -> Any:
    """The indexed axes are taken as one. An index of `arange(batch)` leaves each row to itself."""
    end, shape = first + len(indices), broadcast(*(index.shape for index in indices))
    values, rows = values.expand(*x.shape[:first], *shape, *x.shape[end:]), ()
    own = indices[0].shape == (x.shape[first], *[1] * (len(shape) - 1))
    if isinstance(x.shape[first], Size) and own and numbers_rows(indices[0]._value()):
        first, indices, rows = first + 1, indices[1:], shape[:1]
    flat = as_tensor(0)
    for axis, index in enumerate(indices, first):
        size = x.shape[x._row_axis(axis)]
        flat = flat * size + ops.arange(size)[index]  # which checks it, and counts from the start
    before, after = x.shape[:first], x.shape[end:]
    values = values.reshape(*before, -1, *after)
    places = flat.expand(shape).reshape(*rows, -1, *[1] * len(after)).expand_as(values)
    whole = x.reshape(*before, -1, *after)
    return (whole.scatter_add if accumulate else whole.scatter)(first, places, values).view_as(x)
