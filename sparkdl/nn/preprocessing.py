"""Preprocessing as layers. It is saved with the model, so scoring cannot disagree with training."""

from collections.abc import Sequence

import numpy as np

from sparkdl import _checks
from sparkdl.graph import Array
from sparkdl.language import Tensor, apply
from sparkdl.nn.module import Module
from sparkdl.nn.parameters import statistic
from sparkdl.primitives import normalization

__all__ = ["Rescale", "Standardize"]

PerChannel = float | Sequence[float] | Array


class Rescale(Module):
    """y = x * scale + offset. `Rescale(1 / 255)` takes bytes to [0, 1]."""

    def __init__(self, scale: float, offset: float = 0.0) -> None:
        self.scale = _checks.number("scale", scale)
        self.offset = _checks.number("offset", offset)

    def forward(self, x: Tensor) -> Tensor:
        return x * self.scale + self.offset if self.offset else x * self.scale


class Standardize(Module):
    """y = (x - mean) / std, for each channel of an image or each feature of a flat row (axis 1).

    Without arguments, the first `fit` measures both on its training rows, and they then stay.
    A row counts by its weight, and a channel that never varies keeps a `std` of 1. Doubles that
    float32 would blur, such as 1.7e9 ± 10, are centred before they are narrowed.
    """

    def __init__(self, mean: PerChannel | None = None, std: PerChannel | None = None) -> None:
        if (mean is None) != (std is None):
            raise ValueError(f"expected both mean and std or neither, got {mean} and {std}")
        self.mean = None if mean is None else _per_channel("mean", mean, -np.inf)
        self.std = None if std is None else _per_channel("std", std, 0)

    def forward(self, x: Tensor) -> Tensor:
        count = x.shape[x._row_axis(1)]
        if self.mean is None or self.std is None:
            mean = statistic(self, "mean", (count,), 0)
            std = statistic(self, "std", (count,), 1)
            known = statistic(self, "measured", (), 0)
            return apply(normalization.Standardize(), x, mean, std, known)
        for given in (self.mean, self.std):
            if len(given) not in (1, count):
                raise ValueError(f"expected {len(given)} input channels, got {count}")
        across = (-1, *[1] * (x.ndim - 2))
        return (x - np.reshape(self.mean, across)) / np.reshape(self.std, across)


def _per_channel(name: str, values: PerChannel, above: float) -> tuple[float, ...]:
    listed = np.ravel(np.array(values, object))
    return tuple(_checks.number(name, value, above=above) for value in listed)
