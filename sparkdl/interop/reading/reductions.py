"""The rules of reductions, sorting and normalisation."""

from collections.abc import Callable, Sequence

from sparkdl import _checks, ops
from sparkdl.interop.reading.rules import Rule, reads, require, table
from sparkdl.interop.reading.values import integers, known, number
from sparkdl.language import Tensor, apply
from sparkdl.nn import functional as F
from sparkdl.primitives.normalization import BatchNorm, LayerNorm


def _over_axes(reduction: Callable[[Tensor, Sequence[int], bool], Tensor]) -> Rule:
    def rule(
        x: Tensor,
        operand: Tensor | None = None,
        *,
        axes: Sequence[int] = (),
        keepdims: int = 1,
        noop_with_empty_axes: int = 0,
    ) -> Tensor:
        listed = integers(axes if operand is None else operand, "axes")
        if not listed and noop_with_empty_axes:  # ReduceL1, for one, still takes magnitudes
            x, listed, keepdims = x[..., None], [-1], 0
        return reduction(x, listed or range(x.ndim), bool(keepdims)).type_as(x)

    return rule


def _place(first: Callable[[Tensor, int, bool], Tensor]) -> Rule:
    def rule(x: Tensor, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Tensor:
        place = first(x.flip(axis) if select_last_index else x, axis, bool(keepdims))
        return x.shape[axis] - 1 - place if select_last_index else place

    return rule


def _cumulative(running: Callable[[Tensor, int], Tensor], start: int) -> Rule:
    def rule(x: Tensor, axis: Tensor, *, exclusive: int = 0, reverse: int = 0) -> Tensor:
        x = x.movedim(dim := number(axis, "an axis"), -1)
        x = x.flip(-1) if reverse else x
        y = running(F.pad(x, (1, -1), value=start) if exclusive else x, -1)
        return (y.flip(-1) if reverse else y).movedim(-1, dim)

    return rule


def _product(x: Tensor, axes: Sequence[int], keep: bool) -> Tensor:
    for axis in sorted(map(x._axis, axes), reverse=True):
        x = x.prod(axis, keep)
    return x


@reads("BatchNormalization")
def _batch_norm(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: int = 0,
) -> Tensor:
    x._row_axis(1)
    share = 1 - _checks.number("momentum", momentum, 0, 1)
    if training_mode:
        return apply(BatchNorm(epsilon, share, always_batch=True), x, weight, bias, None, None)
    stored = (known(each, "a statistic").parameter(statistic=True) for each in (mean, variance))
    return apply(BatchNorm(epsilon, share), x, weight, bias, *stored)


@reads("LayerNormalization")
def _layer_norm(
    x: Tensor,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,  # the precision of the statistics, which here is the model's
) -> Tensor:
    shape = tuple(x.shape[x._row_axis(each)] for each in range(x._axis(axis), x.ndim))
    if weight is None or (weight.shape == shape and (bias is None or bias.shape == shape)):
        return apply(LayerNorm(shape, epsilon), x, weight, bias)
    y = apply(LayerNorm(shape, epsilon), x, None, None) * weight
    return y if bias is None else y + bias


@reads("GroupNormalization")
def _group_norm(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    *,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Tensor:
    """Before opset 21 there is a weight for each group, and from then on for each channel."""
    y = _layer_norm(x.reshape(x.shape[0], num_groups, -1), epsilon=epsilon)
    return (y.reshape(x.shape[0], *weight.shape, -1) * weight[:, None] + bias[:, None]).view_as(x)


@reads("LRN")
def _local_response_norm(
    x: Tensor, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Tensor:
    squares = F.pad(x.square().movedim(1, -1), ((size - 1) // 2, size // 2))
    return x / (bias + alpha * squares.unfold(-1, size, 1).mean(-1).movedim(-1, 1)) ** beta


@reads("LpNormalization")
def _unit(x: Tensor, *, axis: int = -1, p: int = 2) -> Tensor:
    require("p", p, 1, 2)
    length = x.norm(p, axis, True)
    return x / length.where(length != 0, 1.0)


table(
    ReduceSum=_over_axes(ops.sum),
    ReduceMean=_over_axes(ops.mean),
    ReduceProd=_over_axes(_product),
    ReduceMax=_over_axes(ops.amax),
    ReduceMin=_over_axes(ops.amin),
    ReduceL1=_over_axes(lambda x, *how: x.abs().sum(*how)),
    ReduceL2=_over_axes(lambda x, *how: x.norm(2, *how)),
    ReduceSumSquare=_over_axes(lambda x, *how: x.square().sum(*how)),
    ReduceLogSum=_over_axes(lambda x, *how: x.sum(*how).log()),
    ReduceLogSumExp=_over_axes(ops.logsumexp),
    CumSum=_cumulative(ops.cumsum, 0),
    CumProd=_cumulative(ops.cumprod, 1),
    ArgMax=_place(ops.argmax),
    ArgMin=_place(ops.argmin),
    TopK=lambda x, k, *, axis=-1, largest=1, sorted=1: x.topk(number(k, "k"), axis, bool(largest)),
    Softmax=lambda x, *, axis=-1: x.softmax(axis),
    LogSoftmax=lambda x, *, axis=-1: x.log_softmax(axis),
    Hardmax=lambda x, *, axis=-1: F.one_hot(x.argmax(axis), x.shape[axis]).movedim(-1, axis) * 1.0,
    InstanceNormalization=lambda x, weight, bias, *, epsilon=1e-5: _group_norm(
        x, weight, bias, num_groups=x.shape[1], epsilon=epsilon
    ),
    RMSNormalization=lambda x, weight, *, axis=-1, epsilon=1e-5, stash_type=1: (
        x * (x.square().mean(range(x._axis(axis), x.ndim), True) + epsilon).rsqrt() * weight
    ),
    MeanVarianceNormalization=lambda x, *, axes=(0, 2, 3), epsilon=1e-9: (
        (x - x.mean(axes, True)) / (x.std(axes, False, True) + epsilon)
    ),
)
