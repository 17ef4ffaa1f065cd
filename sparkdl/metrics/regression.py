"""Metrics of a regression. As in scikit-learn, each output gets a figure and they are averaged."""

import math
from dataclasses import dataclass

import numpy as np

from sparkdl.metrics.metric import Array, Metric, State


def _truth_and_errors(output: Array, target: Array) -> tuple[State, State]:
    """Both as (rows, outputs)."""
    shape = len(output), math.prod(output.shape[1:])
    truth = np.asarray(target, np.float64).reshape(shape)
    return truth, output.reshape(shape) - truth


def _sum_rows(values: State, weight: State) -> State:
    # Not `@`: BLAS would start threads of its own, and their number would change the rounding.
    return np.asarray(np.einsum("r,ro->o", weight, values))


@dataclass(frozen=True)
class MAE(Metric):
    """`mean(|output - target|)`"""

    name = "mae"
    _maximize = False
    _tasks = ("regression",)

    def _state_size(self, task: str, shape: tuple[int, ...]) -> int:
        return 2

    def _measure(self, task: str, output: Array, target: Array, weight: State) -> list[float]:
        _, errors = _truth_and_errors(output, target)
        return [weight.sum(), _sum_rows(np.abs(errors), weight).mean()]

    def _result(self, task: str, state: State) -> float:
        return float(state[1] / state[0])


@dataclass(frozen=True)
class RMSE(Metric):
    """`sqrt(mean((output - target) ** 2))`"""

    name = "rmse"
    _maximize = False
    _tasks = ("regression",)

    def _state_size(self, task: str, shape: tuple[int, ...]) -> int:
        return 1 + math.prod(shape)

    def _measure(self, task: str, output: Array, target: Array, weight: State) -> State:
        _, errors = _truth_and_errors(output, target)
        return np.append(weight.sum(), _sum_rows(errors**2, weight))

    def _result(self, task: str, state: State) -> float:
        return float(np.sqrt(state[1:] / state[0]).mean())


@dataclass(frozen=True)
class R2(Metric):
    """`1 - sum((output - target) ** 2) / sum((target - mean(target)) ** 2)`

    A constant target gives 1 if it is met exactly, and otherwise 0.

    The state is the total weight and then, for each output: an origin, the targets' mean from
    there, their squared spread about that mean, and the squared error. The origin is one of the
    targets, so a large mean costs no digits.
    """

    name = "r2"
    _tasks = ("regression",)

    def _state_size(self, task: str, shape: tuple[int, ...]) -> int:
        return 1 + 4 * math.prod(shape)

    def _measure(self, task: str, output: Array, target: Array, weight: State) -> State:
        if not len(output):
            return np.zeros(self._state_size(task, output.shape[1:]))
        truth, errors = _truth_and_errors(output, target)
        total, shifted = weight.sum(), truth - truth[0]
        mean = _sum_rows(shifted, weight) / total
        spread = _sum_rows((shifted - mean) ** 2, weight)
        return np.append(total, [truth[0], mean, spread, _sum_rows(errors**2, weight)])

    def _merge(self, a: State, b: State) -> State:
        if not a[0] or not b[0]:
            return a + b
        origin, mean, spread, error = a[1:].reshape(4, -1)
        other_origin, other_mean, other_spread, other_error = b[1:].reshape(4, -1)
        total, gap = a[0] + b[0], (other_origin - origin) + (other_mean - mean)
        spread = spread + other_spread + gap**2 * (a[0] * b[0] / total)
        return np.append(total, [origin, mean + gap * (b[0] / total), spread, error + other_error])

    def _result(self, task: str, state: State) -> float:
        _, _, spread, error = state[1:].reshape(4, -1)
        return float(np.where(spread == 0, 1 - np.sign(error), 1 - error / spread).mean())
