from typing import Any

from sparkdl import _checks
from sparkdl.language import Tensor, apply
from sparkdl.nn import init
from sparkdl.nn.parameters import Weighted, statistic
from sparkdl.nn.windows import channels
from sparkdl.primitives.normalization import BatchNorm


class _BatchNorm(Weighted):
    def __init__(
        self,
        num_features: int | None,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.num_features = _checks.optional_integer("num_features", num_features)
        self.eps = _checks.number("eps", eps, minimum=0)
        self.momentum = None if momentum is None else _checks.number("momentum", momentum, 0, 1)
        self.affine = _checks.flag("affine", affine)
        self.track_running_stats = _checks.flag("track_running_stats", track_running_stats)

    def _normalize(self, x: Tensor, *axes: str) -> Tensor:
        shape = (channels(x, self.num_features, *axes),)
        weight = bias = mean = variance = batches = None
        if self.affine:
            weight = self._parameter("weight", shape, init.ones())
            bias = self._parameter("bias", shape, init.zeros())
        if self.track_running_stats:
            mean = statistic(self, "running_mean", shape, 0)
            variance = statistic(self, "running_var", shape, 1)
            if self.momentum is None:
                batches = statistic(self, "num_batches_tracked", (), 0)
        primitive = BatchNorm(self.eps, self.momentum, not self.track_running_stats)
        return apply(primitive, x, weight, bias, mean, variance, batches)


class BatchNorm2d(_BatchNorm):
    """y = (x - mean) / sqrt(variance + eps) * weight + bias, for each channel of images.

    Training normalises over each worker's own rows, and pools the workers' statistics.
    """

    def forward(self, x: Tensor) -> Tensor:
        return self._normalize(x, "height", "width")


class BatchNorm1d(_BatchNorm):
    """`BatchNorm2d` for (batch, channels) or (batch, channels, length)."""

    def forward(self, x: Tensor) -> Tensor:
        return self._normalize(x) if x.ndim <= 2 else self._normalize(x, "length")
