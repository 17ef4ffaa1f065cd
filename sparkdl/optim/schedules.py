"""Schedules of the learning rate. They only describe; `rate.Rate` follows one through a fit."""

import math
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from sparkdl import metrics
from sparkdl._checks import choice, flag, instance, integer, number, optional_integer, refuse
from sparkdl.optim.description import Description

INTERVALS = ("step", "epoch")


class Schedule(Description):
    """A learning rate that changes during a fit. Give one as an optimizer's `lr`."""


def learning_rate(name: str, value: object) -> float | Schedule:
    if isinstance(value, Schedule) and type(value) is not Schedule:
        return value
    return number(name, value, 0)


@dataclass(frozen=True)
class Curve(Schedule, ABC):
    """A rate that depends only on `t`, the number of steps or epochs that are complete."""

    interval: str = field(default="step", kw_only=True)

    def __post_init__(self) -> None:
        self._check("interval", choice, INTERVALS)

    @abstractmethod
    def _at(self, t: int, length: int) -> float:
        """The rate after `t` intervals, in a fit of `length` of them."""


@dataclass(frozen=True)
class Decay(Curve):
    """A curve that starts at `lr`."""

    lr: float

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("lr", number, 0)


@dataclass(frozen=True)
class StepLR(Decay):
    """`lr * gamma ** (t // step_size)`"""

    step_size: int
    gamma: float = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("step_size", integer)
        self._check("gamma", number, 0)

    def _at(self, t: int, length: int) -> float:
        return self.lr * self.gamma ** (t // self.step_size)


@dataclass(frozen=True)
class MultiStepLR(Decay):
    """`lr * gamma ** n`, where `n` counts the milestones that `t` has reached."""

    milestones: Sequence[int]
    gamma: float = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("milestones", _milestones)
        self._check("gamma", number, 0)

    def _at(self, t: int, length: int) -> float:
        return self.lr * self.gamma ** bisect_right(self.milestones, t)


@dataclass(frozen=True)
class ExponentialLR(Decay):
    """`lr * gamma ** t`"""

    gamma: float

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("gamma", number, 0)

    def _at(self, t: int, length: int) -> float:
        return self.lr * self.gamma**t


@dataclass(frozen=True)
class PolynomialLR(Decay):
    """`lr * (1 - t / total_iters) ** power`, and zero from then on. `None` is the whole fit."""

    total_iters: int | None = None
    power: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("total_iters", optional_integer)
        self._check("power", number, above=0)

    def _at(self, t: int, length: int) -> float:
        return self.lr * math.pow(max(1 - t / (self.total_iters or length), 0), self.power)


@dataclass(frozen=True)
class CosineAnnealingLR(Decay):
    """`eta_min + (lr - eta_min) * (1 + cos(pi * t / T_max)) / 2`. `None` is the whole fit."""

    T_max: int | None = None
    eta_min: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("T_max", optional_integer)
        self._check("eta_min", number, 0)

    def _at(self, t: int, length: int) -> float:
        return _cosine(self.lr, self.eta_min, t / (self.T_max or length))


@dataclass(frozen=True)
class OneCycleLR(Curve):
    """Up from `max_lr / div_factor` to `max_lr`, then down to the start over `final_div_factor`.

    Only the rate cycles, as with PyTorch's `cycle_momentum=False`. `None` is the whole fit, and
    the last rate holds if the fit is longer than `total_steps`.
    """

    max_lr: float
    total_steps: int | None = None
    pct_start: float = field(default=0.3, kw_only=True)
    anneal_strategy: str = field(default="cos", kw_only=True)
    div_factor: float = field(default=25.0, kw_only=True)
    final_div_factor: float = field(default=1e4, kw_only=True)
    three_phase: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("max_lr", number, 0)
        self._check("total_steps", optional_integer)
        self._check("pct_start", number, 0, 1)
        self._check("anneal_strategy", choice, ("cos", "linear"))
        self._check("div_factor", number, above=0)
        self._check("final_div_factor", number, above=0)
        self._check("three_phase", flag)

    def _at(self, t: int, length: int) -> float:
        total = self.total_steps or length
        initial, peak = self.max_lr / self.div_factor, self.pct_start * total - 1
        corners = [(peak, self.max_lr), (total - 1, initial / self.final_div_factor)]
        if self.three_phase:
            corners.insert(1, (2 * peak, initial))
        anneal = _cosine if self.anneal_strategy == "cos" else _linear
        start, rate = 0.0, initial
        for end, target in corners:
            if t <= end and start < end:
                return anneal(rate, target, (t - start) / (end - start))
            start, rate = end, target
        return rate


@dataclass(frozen=True)
class ReduceLROnPlateau(Schedule):
    """Multiplies the rate by `factor` once `metric` has not improved for over `patience` epochs.

    `mode` is "min" or "max". `None` takes the direction in which the metric is better.
    """

    lr: float
    metric: str = "val_loss"
    mode: str | None = None
    factor: float = 0.1
    patience: int = 10
    threshold: float = 1e-4
    threshold_mode: str = "rel"
    cooldown: int = 0
    min_lr: float = 0.0
    eps: float = 1e-8

    def __post_init__(self) -> None:
        self._check("lr", number, 0)
        self._check("metric", instance, str, "the name of an epoch's figure, such as 'val_loss'")
        self._check("mode", _mode, self.metric)
        self._check("factor", number, 0, below=1)
        self._check("patience", integer, 0)
        self._check("threshold", number, 0)
        self._check("threshold_mode", choice, ("rel", "abs"))
        self._check("cooldown", integer, 0)
        self._check("min_lr", number, 0)
        self._check("eps", number, 0)


@dataclass(frozen=True)
class Warmup(Schedule):
    """Rises to the first rate of `lr` in equal parts, one a step; `lr` then starts from `t = 0`.

    With `interval="epoch"` the rise lasts `steps` epochs.
    """

    lr: float | Schedule
    steps: int
    interval: str = field(default="step", kw_only=True)

    def __post_init__(self) -> None:
        self._check("lr", learning_rate)
        if isinstance(self.lr, Warmup):
            refuse("Warmup: lr", "a number or a schedule without a warm-up", self.lr)
        self._check("steps", integer, 0)
        self._check("interval", choice, INTERVALS)


def _cosine(start: float, end: float, part: float) -> float:
    return end + (start - end) * (1 + math.cos(math.pi * part)) / 2


def _linear(start: float, end: float, part: float) -> float:
    return start + (end - start) * part


def _milestones(name: str, value: object) -> tuple[int, ...]:
    listed = value.tolist() if isinstance(value, np.ndarray) else value
    if not isinstance(listed, list | tuple | range):
        refuse(name, "a list of integers", value)
    return tuple(sorted(integer(name, each, 0) for each in listed))


def _mode(name: str, value: object, figure: str) -> str:
    if value is not None:
        return choice(name, value, ("min", "max"))
    if figure in ("loss", "val_loss"):
        return "min"
    try:
        return "max" if metrics.resolve(figure.removeprefix("val_"))._maximize else "min"
    except ValueError as error:
        raise ValueError(f"{name}: expected 'min' or 'max' for {figure!r} ({error})") from None
