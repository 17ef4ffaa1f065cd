"""Picking values by integers, and adding them back. Every index is checked as it arrives."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from sparkdl import _checks
from sparkdl.graph import Array, Emitter, Primitive, Size, Type, View, axis_of, broadcast
from sparkdl.graph.types import resolved


def check_range(indices: Array, start: int, end: int, noun: str, layer: str) -> None:
    if indices.min() < start or indices.max() >= end:
        found = indices[(indices < start) | (indices >= end)].flat[0]
        raise ValueError(f"{layer}: expected {noun} from {start} to {end - 1}, got {found}")


def _require_integers(index: Type) -> None:
    if index.dtype != "int64":
        raise ValueError(f"expected indices of int64, got {index.dtype}")


@dataclass(frozen=True)
class Take(Primitive, name="take"):
    """x[..., index, ...]: the axes of `index` stand in the place of `axis`. A negative index counts
    from the end."""

    axis: int
    any_dtype, indices = True, (1,)

    def infer(self, x: Type, index: Type) -> Type:
        _require_integers(index)
        axis = axis_of(self.axis, x.rank)
        return Type(x.dtype, (*x.shape[:axis], *index.shape, *x.shape[axis + 1 :]))

    def lower(self, emit: Emitter, x: View, index: View) -> View:
        x, out = emit.dense(x), emit.result()
        emit.call(self._take, out=out, x=x, index=index, layer=emit.layer)
        return out

    def _take(self, out: Array, x: Array, index: Array, layer: str) -> None:
        check_range(index, -x.shape[self.axis], x.shape[self.axis], "indices", layer)
        x.take(index, self.axis, out, mode="wrap")


@dataclass(frozen=True)
class Gather(Primitive, name="gather"):
    """y[i, j, k] = x[i, index[i, j, k], k], for an `axis` of 1. The other axes of `index` broadcast
    to those of `x`, and a negative index counts from the end."""

    axis: int
    any_dtype, indices = True, (1,)

    def infer(self, x: Type, index: Type) -> Type:
        _require_integers(index)
        axis = axis_of(self.axis, x.rank)
        if index.rank != x.rank:
            raise ValueError(f"expected an index of {x.rank} axes, got shape {index.shape}")
        shape = (*x.shape[:axis], index.shape[axis], *x.shape[axis + 1 :])
        if broadcast(shape, index.shape) != shape:
            raise ValueError(f"expected an index that fits {shape}, got shape {index.shape}")
        return Type(x.dtype, shape)

    def lower(self, emit: Emitter, x: View, index: View) -> View:
        out = emit.result()
        emit.call(self._gather, out=out, x=x, index=index, layer=emit.layer)
        return out

    def _gather(self, out: Array, x: Array, index: Array, layer: str) -> None:
        check_range(index, -x.shape[self.axis], x.shape[self.axis], "indices", layer)
        out[...] = np.take_along_axis(x, index, self.axis)


@dataclass(frozen=True)
class ScatterAdd(Primitive):
    """The gradient of a gather from an axis of `size`. Repeats are added up in float64."""

    axis: int
    size: int
    indices = (1,)

    def infer(self, values: Type, index: Type) -> Type:
        shape = values.shape
        return Type("float", (*shape[: self.axis], self.size, *shape[self.axis + 1 :]))

    def lower(self, emit: Emitter, values: View, index: View) -> View:
        out = emit.result()
        emit.call(self._scatter, out=out, values=values, index=index)
        return out

    def _scatter(self, out: Array, values: Array, index: Array) -> None:
        places: list[Array] = list(np.indices(values.shape, sparse=True))
        places[self.axis] = index
        flat = np.ravel_multi_index(places, out.shape, "wrap").ravel()
        if values.shape[self.axis] == 1:  # nothing repeats
            out.fill(0)
            out.put(flat, values)
        else:
            out[...] = np.bincount(flat, values.ravel(), out.size).reshape(out.shape)


@dataclass(frozen=True)
class OneHot(Primitive, name="one_hot"):
    """Whether each id is 0, 1, ... `classes` - 1, along a new last axis."""

    classes: int | Size
    indices = (0,)

    def sized(self, sizes: Mapping[str, int]) -> Primitive:
        return OneHot(*resolved((self.classes,), sizes))

    def infer(self, ids: Type) -> Type:
        if not isinstance(self.classes, Size):
            return Type("bool", (*ids.shape, _checks.integer("num_classes", self.classes)))
        return Type("bool", (*ids.shape, self.classes))

    def lower(self, emit: Emitter, ids: View) -> View:
        out = emit.zeroed(emit.result())
        emit.call(self._mark, out=out, ids=ids, layer=emit.layer)
        return out

    def _mark(self, out: Array, ids: Array, layer: str) -> None:
        check_range(ids, 0, out.shape[-1], "classes", layer)
        np.put_along_axis(out, ids[..., None], 1, -1)
