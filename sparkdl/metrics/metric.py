"""The contract of a metric: each batch gives a state, states merge, and the last gives a result."""

import math
from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
State = NDArray[np.float64]

LARGEST_STATE = 2**22  # numbers, which is 32 MiB from each worker

_TASKS = {
    "classes": "class scores",
    "binary": "the logits of yes-or-no labels",
    "regression": "a regression's output",
    "pairs": "the vectors of pairs",
}


class Metric(ABC):
    """A figure over all rows, whichever way they are split among batches and workers.

    The task says what the output and the target are:

    - "classes": scores (rows, C, ...) and integers (rows, ...); one outside [0, C) is ignored.
    - "binary": logits (rows, labels, ...) and targets in [0, 1] of the same shape.
    - "regression": two arrays of one shape.
    - "pairs": the vectors of a query and of its item. `training.retrieval` measures those.
    """

    _maximize: ClassVar[bool] = True
    _scalar: ClassVar[bool] = True
    _tasks: ClassVar[tuple[str, ...]] = ("classes", "binary")

    @property
    @abstractmethod
    def name(self) -> str:
        """The key in results. `resolve` turns it back into this metric."""

    def _check(self, task: str, output_shape: tuple[int, ...]) -> None:
        """Refuse an output, given by the shape of one row, that this metric cannot measure."""
        if task not in self._tasks:
            expected = " or ".join(_TASKS[each] for each in self._tasks)
            raise self._refusal(expected, f"a loss that takes {_TASKS[task]}")
        size = self._state_size(task, output_shape or (1,))
        if size > LARGEST_STATE:
            raise self._refusal(
                f"a state of at most {LARGEST_STATE:,} numbers",
                f"{size:,} for an output of shape {output_shape}",
            )

    def _state_of(self, task: str, output: Array, target: Array, weight: Array | None) -> State:
        """One batch's state: flat, and of a size that the rows do not change."""
        if output.ndim == 1:
            output = output[:, None]
        weight = np.ones(len(output)) if weight is None else np.asarray(weight, np.float64)
        if not weight.all():
            output, target, weight = (each[weight != 0] for each in (output, target, weight))
        # An output that is not finite shows in the result.
        with np.errstate(all="ignore"):
            return np.asarray(self._measure(task, output, target, weight), np.float64).ravel()

    def _merge(self, a: State, b: State) -> State:
        return a + b

    def _figure(self, task: str, state: State) -> float | Array:
        """The figure. A scalar one is NaN if no row counted."""
        if self._scalar and not state.any():
            return math.nan
        with np.errstate(all="ignore"):
            figure = self._result(task, state)
        return float(figure) if self._scalar else np.array(figure)

    @abstractmethod
    def _state_size(self, task: str, shape: tuple[int, ...]) -> int: ...

    @abstractmethod
    def _measure(self, task: str, output: Array, target: Array, weight: State) -> Any: ...

    @abstractmethod
    def _result(self, task: str, state: State) -> Any: ...

    def _refusal(self, expected: str, arrived: str) -> ValueError:
        return ValueError(f"metric {self.name!r}: expected {expected}, got {arrived}")
