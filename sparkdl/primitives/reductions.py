"""Operations in which the values along an axis meet."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from sparkdl import _checks
from sparkdl.graph import Array, Emitter, Primitive, Sizes, Type, View, axis_of

Reduction = Literal["sum", "mean", "max", "min"]
_DTYPES = {"sum": ("float", "int64"), "mean": ("float",)}


@dataclass(frozen=True)
class Reduce(Primitive, name="reduce"):
    """Over `axes`, which stay with a size of 1 if `keep`. The engine fuses all but integers'."""

    kind: Reduction
    axes: tuple[int, ...]
    keep: bool
    any_dtype = True

    def infer(self, x: Type) -> Type:
        if tuple(sorted({axis_of(axis, x.rank) for axis in self.axes})) != self.axes:
            raise ValueError(f"expected each axis once, got {self.axes}")
        if x.dtype not in _DTYPES.get(self.kind, [x.dtype]):
            raise ValueError(f"{self.kind} does not take an operand of {x.dtype}")
        rest = tuple(size for axis, size in enumerate(x.shape) if axis not in self.axes)
        return Type(x.dtype, self.kept(x.shape) if self.keep else rest)

    def kept(self, shape: Sizes) -> Sizes:
        return tuple(1 if axis in self.axes else size for axis, size in enumerate(shape))

    def scale(self, shape: Sizes) -> float:
        return 1 / math.prod(shape[axis] for axis in self.axes) if self.kind == "mean" else 1.0

    def flops(self, result: Type, *operands: Type) -> int:
        return int(operands[0].size)

    def lower(self, emit: Emitter, x: View) -> View:
        out = emit.result()
        emit.call(getattr(np, self.kind), a=x, axis=self.axes, keepdims=self.keep, out=out)
        return out


@dataclass(frozen=True)
class CumulativeSum(Primitive, name="cumulative_sum"):
    axis: int
    any_dtype = True

    def infer(self, x: Type) -> Type:
        axis_of(self.axis, x.rank)
        return Type("float" if x.dtype == "float" else "int64", x.shape)

    def flops(self, result: Type, *operands: Type) -> int:
        return int(result.size)

    def lower(self, emit: Emitter, x: View) -> View:
        out = emit.result()
        emit.call(self._add_up, out=out, x=x)
        return out

    def _add_up(self, out: Array, x: Array) -> None:
        with np.errstate(over="ignore", invalid="ignore"):
            out[...] = x.cumsum(self.axis, np.float64 if out.dtype.kind == "f" else np.int64)


@dataclass(frozen=True)
class ArgSort(Primitive, name="argsort"):
    """The positions along `axis` of the first `count` values in sorted order, or of all. Equal
    values keep their order, and NaN is the largest."""

    axis: int
    descending: bool
    count: int | None = None
    any_dtype = True

    def infer(self, x: Type) -> Type:
        axis = axis_of(self.axis, x.rank)
        size = x.shape[axis]
        if self.count is not None:
            most = size if isinstance(size, int) else _checks.LARGEST_INTEGER
            size = _checks.integer("k", self.count, maximum=most)
        return Type("int64", (*x.shape[:axis], size, *x.shape[axis + 1 :]))

    def lower(self, emit: Emitter, x: View) -> View:
        out = emit.result()
        emit.call(self._sort, out=out, x=x)
        return out

    def _sort(self, out: Array, x: Array) -> None:
        x, out = x.swapaxes(self.axis, -1), out.swapaxes(self.axis, -1)
        if not self.descending:
            out[...] = x.argsort(kind="stable")[..., : self.count]
        elif self.count == 1:
            out[..., 0] = x.argmax(-1)
        else:  # from the end, so that equal values are in order once the result is reversed
            backwards = x[..., ::-1].argsort(kind="stable")[..., ::-1]
            out[...] = x.shape[-1] - 1 - backwards[..., : self.count]
