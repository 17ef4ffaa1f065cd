"""The rules of the operators that pick values by their places."""

import numpy as np

from sparkdl import ops
from sparkdl.graph import BATCH, Array
from sparkdl.interop.patterns import A, match
from sparkdl.interop.reading.rules import reads, require, table
from sparkdl.interop.reading.values import Known, batch_axes, builder, for_every_row, known, number
from sparkdl.language import Tensor, apply, conditions, indexing
from sparkdl.primitives.embedding import Embedding


@reads("Gather")
def _gather(x: Tensor, index: Tensor, *, axis: int = 0) -> Tensor:
    """Ids that come from the data and pick a table's rows are an embedding's."""
    axis, rows = x._axis(axis), batch_axes(x.shape)
    if isinstance(index, Known) and rows == [0] == [axis] and index.ndim:
        each_row = x.unflatten(0, (BATCH, -1))
        return each_row[:, _within_rows(index, np.array(each_row.shape[1]), each_row.shape[1])]
    if isinstance(index, Known) and not index.shape:
        return x.select(axis, number(index, "an index"))
    negative = isinstance(index, Known) and (index.arrays[0] < 0).any()
    if axis or rows or negative or x.dtype != "float":
        return x[(*[slice(None)] * axis, index)]
    wrapped = not isinstance(index, Known) and match(_wrapped, index._value())
    index = Tensor(wrapped[0]) if wrapped and wrapped[1] == [x.shape[0]] else index
    found = apply(Embedding(padding=None), index, x if x.ndim == 2 else x.reshape(x.shape[0], -1))
    return found if x.ndim == 2 else found.reshape(*index.shape, *x.shape[1:])


def _wrapped(ids: Tensor) -> Tensor:
    """How Keras counts a negative id from the end. Without this, an input is seen to hold a
    table's ids, so its column can be words."""
    negative = ids.float() < 0.0
    return negative.long() * (ids + A) + ids * (~negative).long()


@reads("GatherND")
def _gather_nd(x: Tensor, index: Tensor, *, batch_dims: int = 0) -> Tensor:
    require("batch_dims", batch_dims, 0, 1)
    if batch_dims:
        rows = ops.arange(x.shape[0]).reshape(x.shape[0], *[1] * (index.ndim - 2))
        return x[(rows, *index.unbind(-1))]
    if batch_axes(x.shape) != [0]:
        return x[index.unbind(-1)]
    places = _within_rows(known(index, "an index"), np.arange(index.shape[-1]) == 0, None)
    if places[..., 0].any() or x.shape[0] != BATCH:
        raise ValueError("expected indices that keep each row in its place")
    return x[(slice(None), *np.moveaxis(places, -1, 0)[1:])]


def _within_rows(index: Known, step: Array, size: int | None) -> Array:
    """The first row's indices, if each later row's are the same but for a `step` to that row.
    Exporters write `mask[arange(batch)[:, None], places]` so."""
    first: Array = index.arrays[0][0]
    for batch, array in zip(builder().batches, index.arrays, strict=True):
        moved = np.array_equal(array, [first + row * step for row in range(batch)])
        if not moved or (size and not 0 <= first.min() <= first.max() < size):
            raise ValueError("expected indices that keep each row in its place")
    return first


@reads("GatherElements")
def _gather_elements(x: Tensor, index: Tensor, *, axis: int = 0) -> Tensor:
    x, index = for_every_row([x, index]) if builder().fixed_batch else (x, index)
    return indexing.gather(x, axis, index)


@reads("ScatterElements")
def _scatter_elements(
    x: Tensor, index: Tensor, values: Tensor, *, axis: int = 0, reduction: str = "none"
) -> Tensor:
    require("reduction", reduction, "none", "add")
    x, index, values = for_every_row([x, index, values])
    index = index.where(index >= 0, index + x.shape[x._row_axis(axis)])
    return (indexing.scatter if reduction == "none" else indexing.scatter_add)(
        x, axis, index, values
    )


@reads("OneHot")
def _one_hot(index: Tensor, depth: Tensor, values: Tensor, *, axis: int = -1) -> Tensor:
    """An index that is out of range marks no place."""
    count, index = int(number(depth, "a depth")), index.long()[..., None]
    marked = index.where(index >= 0, index + count) == ops.arange(count)
    off, on = known(values, "values").arrays[0]
    return conditions.where(marked, on, off).movedim(-1, axis)


table(Trilu=lambda x, k=None, *, upper=1: (x.triu if upper else x.tril)(number(k, "k", 0)))
