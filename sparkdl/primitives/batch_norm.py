from dataclasses import dataclass, field, replace

import numpy as np

from sparkdl import _checks
from sparkdl.graph import Emitter, Gradients, Lowered, Moments, Primitive, Rectifiable, View
from sparkdl.primitives.arithmetic import Binary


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
    ceiling: float | None = field(default=None, kw_only=True)  # a fused relu's, as in relu6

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
        *,
        residual: View | None = None,
    ) -> Lowered:
        """A `residual` of the shape of `x` is added before the relu."""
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
        x = emit.dense(x, order)
        rows, y, stats = matrix(x), emit.over(x), emit.new((2, channels))
        bounds = {"relu": self.relu, "ceiling": self.ceiling}
        # Backward works the relu's input out again from this, which spares it reading `y`.
        shift = emit.new((channels,)) if self.relu and not residual else None
        emit.call(
            "batch_norm",
            x=rows,
            y=matrix(y),
            weight=weight,
            bias=bias,
            stats=stats,
            epsilon=self.epsilon,
            residual=residual and matrix(residual),
            shift=shift,
            **bounds,
            **({"mean": mean, "variance": variance} if fixed else {"moments": sums}),
        )
        emit.flops += 2 * y.size

        def backward(dy: View) -> Gradients:
            dy = emit.dense(dy, order)
            dresidual = emit.over(dy) if self.relu and residual else None
            dx = (emit.like(dy) if dresidual else emit.over(dy)) if x.tracked else None
            dweight, dbias = emit.gradient(weight), emit.gradient(bias)
            emit.call(
                "batch_norm_backward",
                x=rows,
                y=dresidual and matrix(y),
                shift=shift,
                dy=matrix(dy),
                stats=stats,
                weight=weight,
                dx=dx and matrix(dx),
                dweight=dweight,
                dbias=dbias,
                dresidual=dresidual and matrix(dresidual),
                fixed=fixed,
                **bounds,
            )
            return [dx, dweight, dbias, *([dresidual or dy] if residual else [])]

        return y, backward


@dataclass(frozen=True)
class ResidualBatchNorm(Rectifiable):
    """residual + norm(x), in one pass if neither is broadcast. Only fusion makes it."""

    norm: BatchNorm

    def lower(self, emit: Emitter, residual: View, x: View, *state: View | None) -> Lowered:
        if residual.shape != x.shape:
            return self._apart(emit, residual, x, *state)
        y, fused = replace(self.norm, relu=self.relu).lower(emit, x, *state, residual=residual)

        def backward(dy: View) -> Gradients:
            *others, dresidual = fused(dy)
            return [dresidual, *others]

        return y, backward

    def _apart(self, emit: Emitter, residual: View, x: View, *state: View | None) -> Lowered:
        normal, norm_backward = self.norm.lower(emit, x, *state)
        assert isinstance(normal, View)
        add = Binary("add", relu=self.relu)
        y, add_backward = add.lower(emit, residual, replace(normal, tracked=True))

        def backward(dy: View) -> Gradients:
            dresidual, dnormal = add_backward(dy)
            return [dresidual, *norm_backward(dnormal)]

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
