"""Batch norm, layer norm and softmax, whose kernels keep a row or a channel in cache."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sparkdl import _checks
from sparkdl.graph import Emitter, Ending, Primitive, Shape, Type, View, axis_of
from sparkdl.graph.emitter import axis_last


def _require_channels(x: Type, *per_channel: Type | None) -> None:
    for each in per_channel:
        if each is not None and (x.rank < 2 or each.shape != x.shape[1:2]):
            got = x.shape[1] if x.rank > 1 else "none"
            raise ValueError(f"expected {each.size} input channels, got {got}")


@dataclass(frozen=True)
class BatchNorm(Primitive, name="batch_norm"):
    """Normalises each channel (axis 1), by `mean` and `variance` if they are given.

    A plan for training leaves those two out unless they are frozen, and moves them by the third
    result: the batch's count, sums and sums of squares, in float64. With a `momentum` of None they
    are a plain average, over the number of batches that `batches` holds.
    """

    epsilon: float
    momentum: float | None
    always_batch: bool = False  # there are no running statistics
    takes_epilogue = True

    def __post_init__(self) -> None:
        _checks.number("eps", self.epsilon, 0)

    @property
    def mixes_rows(self) -> bool:
        return self.always_batch

    def infer(
        self,
        x: Type,
        weight: Type | None,
        bias: Type | None,
        mean: Type | None,
        variance: Type | None,
        batches: Type | None = None,
    ) -> Sequence[Type]:
        _require_channels(x, weight, bias, mean, variance)
        channels = range(x.shape[1]).stop
        shapes = x.shape, (2, channels), (1 + 2 * channels,), (channels,)
        return [Type("float", shape) for shape in shapes]

    def flops(self, result: Type, *operands: Type) -> int:
        return int(2 * result.size)

    def lower(
        self,
        emit: Emitter,
        x: View,
        weight: View | None,
        bias: View | None,
        mean: View | None,
        variance: View | None,
        batches: View | None = None,
    ) -> Sequence[View | None]:
        order = axis_last(1, x.rank)
        x, stats, shift = emit.dense(x, order), emit.result(1), emit.optional(3)
        y = emit.over(emit.result(0, order), x)
        moments = emit.kept(emit.results[2].shape, np.float64) if emit.read[2] else None
        emit.call(
            "batch_norm",
            Ending("y", ("addend", "relu")),
            x=emit.matrix(x, 1),
            y=emit.matrix(y, 1),
            **emit.all_dense(weight=weight, bias=bias, mean=mean, variance=variance),
            stats=stats,
            moments=moments,
            shift=shift,
            epsilon=self.epsilon,
        )
        return y, stats, moments, shift


@dataclass(frozen=True)
class BatchNormGradient(Primitive):
    """Gives dx, dweight and dbias. `fixed` says that the statistics were not the batch's.

    With forward's `shift`, `dy` is that of a relu after it, capped at `ceiling`. The kernel then
    works the relu's operand out again, which costs less than reading it.
    """

    fixed: bool
    ceiling: float | None = None

    def infer(self, dy: Type, x: Type, *rest: Type | None) -> Sequence[Type]:
        return [Type("float", shape) for shape in (x.shape, x.shape[1:2], x.shape[1:2])]

    def lower(
        self, emit: Emitter, dy: View, x: View, stats: View, weight: View | None, shift: View | None
    ) -> Sequence[View | None]:
        order = axis_last(1, x.rank)
        dy, dx = emit.dense(dy, order), emit.optional(0, order)
        dweight, dbias = emit.optional(1), emit.optional(2)
        emit.call(
            "batch_norm_backward",
            x=emit.matrix(x, 1),
            dy=emit.matrix(dy, 1),
            **emit.all_dense(stats=stats, weight=weight),
            dx=dx and emit.matrix(emit.over(dx, dy), 1),
            dweight=dweight,
            dbias=dbias,
            fixed=self.fixed,
            shift=shift,
            relu=shift is not None,
            ceiling=self.ceiling,
        )
        return dx, dweight, dbias


@dataclass(frozen=True)
class Standardize(Primitive, name="standardize"):
    """(x - mean) / deviation, by channel. `fit` measures both while `known` is zero."""

    def infer(self, x: Type, mean: Type, deviation: Type, known: Type) -> Type:
        _require_channels(x, mean, deviation)
        return Type("float", x.shape)

    def flops(self, result: Type, *operands: Type) -> int:
        return int(2 * result.size)


@dataclass(frozen=True)
class LayerNorm(Primitive, name="layer_norm"):
    """Normalises over the last axes, which have `shape`, as `weight` and `bias` do."""

    shape: Shape
    eps: float

    def __post_init__(self) -> None:
        _checks.number("eps", self.eps, minimum=0)

    def infer(self, x: Type, weight: Type | None, bias: Type | None) -> Sequence[Type]:
        if not self.shape or x.shape[-len(self.shape) :] != self.shape:
            raise ValueError(f"expected rows that end in the shape {self.shape}")
        for name, each in (("weight", weight), ("bias", bias)):
            if each and each.shape != self.shape:
                raise ValueError(f"expected a {name} of shape {self.shape}, got {each.shape}")
        return Type("float", x.shape), Type("float", (x.size // math.prod(self.shape), 2))

    def flops(self, result: Type, *operands: Type) -> int:
        return int(7 * result.size)

    def lower(
        self, emit: Emitter, x: View, weight: View | None, bias: View | None
    ) -> Sequence[View]:
        y, stats = emit.result(), emit.result(1)
        rows = emit.dense(x).reshape(stats.shape[0], -1)
        affine = emit.all_dense(weight=weight, bias=bias)
        emit.call("layer_norm", x=rows, **affine, y=y, stats=stats, epsilon=self.eps)
        return y, stats


@dataclass(frozen=True)
class LayerNormGradient(Primitive):
    """Gives dx, dweight and dbias."""

    shape: Shape

    def infer(self, dy: Type, x: Type, stats: Type, weight: Type | None) -> Sequence[Type]:
        return [Type("float", shape) for shape in (x.shape, self.shape, self.shape)]

    def lower(
        self, emit: Emitter, dy: View, x: View, stats: View, weight: View | None
    ) -> Sequence[View | None]:
        results = {name: emit.optional(i) for i, name in enumerate(("dx", "dweight", "dbias"))}
        rows = emit.dense(x).reshape(stats.shape[0], -1)
        given = emit.all_dense(dy=dy, stats=stats, weight=weight)
        emit.call("layer_norm_backward", x=rows, **given, **results)
        return list(results.values())


@dataclass(frozen=True)
class Softmax(Primitive, name="softmax"):
    axis: int
    log: bool

    def infer(self, x: Type) -> Type:
        axis_of(self.axis, x.rank)
        return Type("float", x.shape)

    def flops(self, result: Type, *operands: Type) -> int:
        return int(3 * result.size)

    def lower(self, emit: Emitter, x: View) -> View:
        axis = self.axis % x.rank
        y = emit.result(0, axis_last(axis, x.rank))
        emit.call("softmax", x=emit.matrix(x, axis), y=emit.matrix(y, axis), log=self.log)
        return y


@dataclass(frozen=True)
class SoftmaxGradient(Primitive):
    axis: int
    log: bool

    def infer(self, dy: Type, y: Type) -> Type:
        return Type("float", y.shape)

    def lower(self, emit: Emitter, dy: View, y: View) -> View:
        dx = emit.result(0, axis_last(self.axis, y.rank))
        views = {"y": y, "dy": dy, "dx": dx}
        matrices = {name: emit.matrix(view, self.axis) for name, view in views.items()}
        emit.call("softmax_backward", **matrices, log=self.log)
        return dx
