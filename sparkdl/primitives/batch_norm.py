from dataclasses import dataclass

import numpy as np

from sparkdl import _checks
from sparkdl.graph import Emitter, Gradients, Lowered, Moments, Primitive, Rectifiable, View


def _require_channels(x: View, *per_channel: View | None) -> None:
    for each in per_channel:
        if each is not None and (x.rank < 2 or each.shape != x.shape[1:2]):
            got = x.shape[1] if x.rank > 1 else "none"
            raise ValueError(f"expected {each.size} input channels, got {got}")


@dataclass(frozen=True)
class BatchNorm(Rectifiable, name="batch_norm"):
    """Normalises each channel (axis 1). With a `momentum` of None, the running statistics are a
    plain average, over the number of batches that `batches` holds."""

    epsilon: float
    momentum: float | None
    always_batch: bool = False  # there are no running statistics

    def __post_init__(self) -> None:
        _checks.number("eps", self.epsilon, 0)

    @property
    def mixes_rows(self) -> bool:
        return self.always_batch

    def lower(
        self,
        emit: Emitter,
        x: View,
        weight: View | None,
        bias: View | None,
        mean: View | None,
        variance: View | None,
        batches: View | None = None,
    ) -> Lowered:
        _require_channels(x, weight, bias, mean, variance)
        channels, order = x.shape[1], (0, *range(2, x.rank), 1)

        def matrix(view: View) -> View:
            return emit.dense(view, order).permute(order).reshape(-1, channels)

        # One value a channel has no variance, so it is normalised as in inference.
        fixed, sums = mean is not None, None
        if emit.training and mean in emit.running and mean and variance:
            sums = emit.kept((1 + 2 * channels,), np.float64)
            emit.moments.append(Moments(sums, mean, variance, batches, self.momentum))
            fixed = x.size == channels
        rows, y, stats = matrix(x), emit.new(x.shape, order), emit.new((2, channels))
        emit.call(
            "batch_norm",
            x=rows,
            y=matrix(y),
            weight=weight,
            bias=bias,
            stats=stats,
            epsilon=self.epsilon,
            relu=self.relu,
            **({"mean": mean, "variance": variance} if fixed else {"moments": sums}),
        )
        emit.flops += 2 * y.size

        def backward(dy: View) -> Gradients:
            dx = emit.new(x.shape, order) if x.tracked else None
            dweight, dbias = emit.gradient(weight), emit.gradient(bias)
            emit.call(
                "batch_norm_backward",
                x=rows,
                y=matrix(y) if self.relu else None,
                dy=matrix(dy),
                stats=stats,
                weight=weight,
                dx=dx and matrix(dx),
                dweight=dweight,
                dbias=dbias,
                fixed=fixed,
            )
            return [dx, dweight, dbias]

        return y, backward


@dataclass(frozen=True)
class Standardize(Primitive, name="standardize"):
    """(x - mean) / deviation, by channel. `fit` measures both while `known` is zero."""

    def lower(self, emit: Emitter, x: View, mean: View, deviation: View, known: View) -> Lowered:
        _require_channels(x, mean, deviation)
        across = (-1, *[1] * (x.rank - 2))

        def divided(view: View) -> View:
            return emit.reduce(
                "div", emit.over(view), x.shape, a=view, b=deviation.reshape(*across)
            )

        centred = emit.reduce("sub", emit.like(x), x.shape, a=x, b=mean.reshape(*across))
        emit.flops += 2 * x.size
        return divided(centred), lambda dy: [divided(dy)]
