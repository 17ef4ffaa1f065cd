"""Optimizers. They only describe; `update.Updater` holds the state and runs the kernels.

In the formulas `w` is a weight, `g` its regularized and clipped gradient, and `t` the step.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from sparkdl._checks import flag, number, refuse
from sparkdl.optim.description import Description
from sparkdl.optim.groups import Group, listed_groups
from sparkdl.optim.schedules import Schedule, learning_rate


class Rule(NamedTuple):
    """How to call an optimizer's kernel in kernels/operators/update.cpp."""

    kernel: str
    settings: tuple[float, ...]
    state: Mapping[str, float]  # the kernel's `first` and `second`: saved name, initial value
    layerwise: bool = False  # it takes norms, so it must see one parameter at a time


@dataclass(frozen=True)
class Optimizer(Description, ABC):
    """A frozen description of an update rule. `lr` is a number or a schedule. A parameter
    follows the first of `groups` that matches it."""

    lr: float | Schedule = 1e-3
    groups: Sequence[Group] = field(default=(), kw_only=True)

    def __post_init__(self) -> None:
        self._check("lr", learning_rate)
        self._check("weight_decay", number, 0)
        self._check("groups", listed_groups)

    def _within(self, group: Group | None) -> "Optimizer":
        changes: dict[str, Any] = {}
        if group and group.weight_decay is not None:
            changes["weight_decay"] = group.weight_decay
        return replace(self, **changes)

    @abstractmethod
    def _rule(self) -> Rule: ...

    def _sparse_rule(self, step: int) -> Rule:
        """The rule for the touched rows of a sparse table."""
        return self._rule()


@dataclass(frozen=True)
class SGD(Optimizer):
    """`g += weight_decay * w;  b = momentum * b + (1 - dampening) * g;  w -= lr * b`

    The first step sets `b = g`. With `nesterov`, `w -= lr * (g + momentum * b)`.
    """

    momentum: float = 0.0
    dampening: float = 0.0
    weight_decay: float = 0.0
    nesterov: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("momentum", number, 0)
        self._check("dampening", number, 0, 1)
        self._check("nesterov", flag)
        if self.nesterov and not self.momentum:
            refuse("SGD: momentum", "a number above 0 with nesterov=True", self.momentum)
        if self.nesterov and self.dampening:
            refuse("SGD: dampening", "0 with nesterov=True", self.dampening)

    def _rule(self) -> Rule:
        settings = (self.momentum, self.dampening, self.weight_decay, self.nesterov)
        return Rule("sgd", settings, {"momentum_buffer": 0} if self.momentum else {})


@dataclass(frozen=True)
class Moments(Optimizer):
    """Keeps running means of `g` and `g ** 2`; `m` and `v` are those over `1 - beta ** t`."""

    betas: tuple[float, float] = (0.9, 0.999)
    eps: float = 1e-8
    weight_decay: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("betas", _betas)
        self._check("eps", _epsilon)

    def _with_moments(self, kernel: str, *decays: float, layerwise: bool = False) -> Rule:
        state = {"exp_avg": 0, "exp_avg_sq": 0}
        return Rule(kernel, (*self.betas, self.eps, *decays), state, layerwise)


@dataclass(frozen=True)
class Adam(Moments):
    """`g += weight_decay * w;  w -= lr * m / (sqrt(v) + eps)`, with bias-corrected moments."""

    def _rule(self) -> Rule:
        return self._with_moments("adam", self.weight_decay, 0)

    def _sparse_rule(self, step: int) -> Rule:
        # SparseAdam adds epsilon before it corrects the second moment's bias.
        rule, eps = self._rule(), self.eps / math.sqrt(1 - self.betas[1] ** step)
        return rule._replace(settings=(*self.betas, eps, *rule.settings[3:]))


@dataclass(frozen=True)
class AdamW(Adam):
    """`w -= lr * (m / (sqrt(v) + eps) + weight_decay * w)`: the decay bypasses the moments."""

    weight_decay: float = 0.01

    def _rule(self) -> Rule:
        return self._with_moments("adam", 0, self.weight_decay)


@dataclass(frozen=True)
class RMSprop(Optimizer):
    """Divides the gradient by the root of its running mean square.

    `g += weight_decay * w;  v = alpha * v + (1 - alpha) * g ** 2`
    `b = momentum * b + g / (sqrt(v) + eps);  w -= lr * b`
    """

    lr: float | Schedule = 0.01
    alpha: float = 0.99
    eps: float = 1e-8
    weight_decay: float = 0.0
    momentum: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("alpha", number, 0, 1)
        self._check("eps", _epsilon)
        self._check("momentum", number, 0)

    def _rule(self) -> Rule:
        settings = (self.alpha, self.eps, self.weight_decay, self.momentum)
        return Rule("rmsprop", settings, {"momentum_buffer": 0, "square_avg": 0})


@dataclass(frozen=True)
class Adagrad(Optimizer):
    """Divides the gradient by the root of the sum of its squares so far.

    `g += weight_decay * w;  s += g ** 2`
    `w -= lr / (1 + (t - 1) * lr_decay) * g / (sqrt(s) + eps)`
    """

    lr: float | Schedule = 0.01
    lr_decay: float = 0.0
    weight_decay: float = 0.0
    initial_accumulator_value: float = 0.0
    eps: float = 1e-10

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("lr_decay", number, 0)
        self._check("initial_accumulator_value", number, 0)
        self._check("eps", _epsilon)

    def _rule(self) -> Rule:
        # The sum starts in the state, not in the kernel's first step, which a sparse row may miss.
        settings = (self.lr_decay, self.weight_decay, 0, self.eps)
        return Rule("adagrad", settings, {"sum": self.initial_accumulator_value})


@dataclass(frozen=True)
class LARS(Optimizer):
    """Layer-wise adaptive rate scaling (You, Gitman and Ginsburg, 2017). For each parameter:

    `trust = trust_coefficient * |w| / (|g| + weight_decay * |w| + eps)`, or 1 if a norm is zero
    `b = momentum * b + lr * trust * (g + weight_decay * w);  w -= b`
    """

    lr: float | Schedule = 1.0
    momentum: float = 0.9
    weight_decay: float = 0.0
    trust_coefficient: float = 1e-3
    eps: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("momentum", number, 0)
        self._check("trust_coefficient", number, above=0)
        self._check("eps", number, 0)

    def _rule(self) -> Rule:
        settings = (self.momentum, self.weight_decay, self.trust_coefficient, self.eps)
        return Rule("lars", settings, {"momentum_buffer": 0}, layerwise=True)


@dataclass(frozen=True)
class LAMB(Moments):
    """Layer-wise Adam (You and others, 2020). For each parameter:

    `u = m / (sqrt(v) + eps) + weight_decay * w;  w -= lr * |w| / |u| * u`
    The ratio of the norms is 1 if either is zero.
    """

    eps: float = 1e-6
    weight_decay: float = 0.01

    def _rule(self) -> Rule:
        return self._with_moments("lamb", self.weight_decay, layerwise=True)


def _betas(name: str, value: object) -> tuple[float, ...]:
    if not isinstance(value, tuple | list) or len(value) != 2:
        refuse(name, "two numbers", value)
    return tuple(number(name, beta, 0, below=1) for beta in value)


def _epsilon(name: str, value: object) -> float:
    # What float32 rounds to zero would make 0 / 0 of every weight that has had no gradient.
    return number(name, value, 1e-37)
