"""Norms with a weight and a bias for each channel, which is axis 1."""

from typing import Any

from sparkdl import _checks
from sparkdl.language import Operand, Tensor, apply, as_tensor
from sparkdl.nn import init
from sparkdl.nn.parameters import Weighted, statistic
from sparkdl.nn.windows import channels
from sparkdl.primitives.normalization import BatchNorm

__all__ = [
    "BatchNorm1d",
    "BatchNorm2d",
    "GroupNorm",
    "InstanceNorm1d",
    "InstanceNorm2d",
    "group_norm",
    "instance_norm",
]


def _channels(x: Tensor, name: str, values: Operand) -> Tensor:
    """`values`, shaped to broadcast along the channels of `x`."""
    if (given := as_tensor(values)).shape != x.shape[1:2]:
        raise ValueError(
            f"expected {given.numel()} input channels, as the {name} has, got {x.shape[1]}"
        )
    return given.reshape(-1, *[1] * (x.ndim - 2))


def _affine(x: Tensor, weight: Operand | None, bias: Operand | None) -> Tensor:
    x = x if weight is None else x * _channels(x, "weight", weight)
    return x if bias is None else x + _channels(x, "bias", bias)


def _standardized(x: Tensor, eps: float, groups: int | None = None) -> Tensor:
    """Over the axes after the channels, and over each group of channels. Averaging each channel
    first leaves images as they lie in memory. It holds no size, so it serves images of any."""

    def mean(values: Tensor) -> Tensor:
        each = values.mean(range(2, x.ndim), keepdim=True) if x.ndim > 2 else values
        if groups is None:
            return each
        grouped = each.reshape(x.shape[0], groups, -1)
        return grouped.mean(2, keepdim=True).expand_as(grouped).view_as(each)

    centred = x - mean(x)
    return centred * (mean(centred.square()) + _checks.number("eps", eps, minimum=0)).rsqrt()


def group_norm(
    input: Tensor,
    num_groups: int,
    weight: Operand | None = None,
    bias: Operand | None = None,
    eps: float = 1e-5,
) -> Tensor:
    count = input.shape[input._row_axis(1)]
    if count % _checks.integer("num_groups", num_groups):
        _checks.refuse("num_groups", f"a divisor of the input's {count} channels", num_groups)
    return _affine(_standardized(input, eps, num_groups), weight, bias)


def instance_norm(
    input: Tensor,
    running_mean: Operand | None = None,
    running_var: Operand | None = None,
    weight: Operand | None = None,
    bias: Operand | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Running statistics can be used, with `use_input_stats=False`, but are never updated."""
    if input.ndim < 3:
        raise ValueError(f"expected rows of (channels, length, ...), got shape {input.shape[1:]}")
    if use_input_stats and running_mean is None and running_var is None:
        return _affine(_standardized(input, eps), weight, bias)
    if use_input_stats or running_mean is None or running_var is None:
        raise ValueError(
            "expected running_mean and running_var with use_input_stats=False, and neither without"
        )
    centred = input - _channels(input, "running_mean", running_mean)
    return _affine(
        centred * (_channels(input, "running_var", running_var) + eps).rsqrt(), weight, bias
    )


class _Norm(Weighted):
    affine: bool

    def _weights(self, count: int, bias: bool = True) -> tuple[Tensor | None, Tensor | None]:
        if not self.affine:
            return None, None
        weight = self._parameter("weight", (count,), init.ones())
        return weight, self._parameter("bias", (count,), init.zeros()) if bias else None


class _BatchNorm(_Norm):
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
        weight, bias = self._weights(shape[0])
        mean = variance = batches = None
        if self.track_running_stats:
            mean = statistic(self, "running_mean", shape, 0)
            variance = statistic(self, "running_var", shape, 1)
            if self.momentum is None:
                batches = statistic(self, "num_batches_tracked", (), 0)
        primitive = BatchNorm(self.eps, self.momentum, not self.track_running_stats)
        return apply(primitive, x, weight, bias, mean, variance, batches)


class BatchNorm2d(_BatchNorm):
    """y = (x - mean) / sqrt(variance + eps) * weight + bias, for each channel of images.

    Training normalises over each shard's own rows, and pools the shards' statistics.
    """

    def forward(self, x: Tensor) -> Tensor:
        return self._normalize(x, "height", "width")


class BatchNorm1d(_BatchNorm):
    """`BatchNorm2d` for (batch, channels) or (batch, channels, length)."""

    def forward(self, x: Tensor) -> Tensor:
        return self._normalize(x) if x.ndim <= 2 else self._normalize(x, "length")


class GroupNorm(_Norm):
    """y = (x - mean) / sqrt(variance + eps) * weight + bias, over each group of channels of each
    row of (batch, channels, ...)."""

    def __init__(
        self,
        num_groups: int,
        num_channels: int | None,
        eps: float = 1e-5,
        affine: bool = True,
        *,
        bias: bool = True,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.num_groups = _checks.integer("num_groups", num_groups)
        self.num_channels = _checks.optional_integer("num_channels", num_channels)
        if (self.num_channels or 0) % num_groups:
            _checks.refuse("num_groups", f"a divisor of num_channels ({num_channels})", num_groups)
        self.eps = _checks.number("eps", eps, minimum=0)
        self.affine = _checks.flag("affine", affine)
        self.bias = _checks.flag("bias", bias)

    def forward(self, x: Tensor) -> Tensor:
        weights = self._weights(self.num_channels or x.shape[x._row_axis(1)], self.bias)
        return group_norm(x, self.num_groups, *weights, self.eps)


class _InstanceNorm(_Norm):
    _axes: tuple[str, ...]

    def __init__(
        self,
        num_features: int | None,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = False,
        track_running_stats: bool = False,
        *,
        bias: bool = True,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.num_features = _checks.optional_integer("num_features", num_features)
        self.eps = _checks.number("eps", eps, minimum=0)
        self.affine = _checks.flag("affine", affine)
        self.bias = _checks.flag("bias", bias)
        if _checks.flag("track_running_stats", track_running_stats):
            _checks.refuse("track_running_stats", "False, since only batch norms keep them", True)

    def forward(self, x: Tensor) -> Tensor:
        weight, bias = self._weights(channels(x, self.num_features, *self._axes), self.bias)
        return instance_norm(x, weight=weight, bias=bias, eps=self.eps)


class InstanceNorm2d(_InstanceNorm):
    """`GroupNorm` with a group for each channel of (batch, channels, height, width)."""

    _axes = ("height", "width")


class InstanceNorm1d(_InstanceNorm):
    """`InstanceNorm2d` for (batch, channels, length)."""

    _axes = ("length",)
