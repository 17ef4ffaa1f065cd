"""Batch norms, and the running statistics that a plan moves for them."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from sparkdl.interop.pytorch.exporting import CUMULATIVE
from sparkdl.interop.pytorch.weights import Weights
from sparkdl.language import Tensor, apply
from sparkdl.primitives.normalization import BatchNorm


@dataclass(frozen=True)
class Moved:
    """A statistic after a batch norm has moved it. A plan does that only once the step is over."""

    buffer: Tensor


class Statistics:
    """Those of one mode's program, which changes the buffers `changed`."""

    def __init__(self, weights: Weights | None, training: bool, changed: Collection[str]) -> None:
        self._weights, self._training, self._changed = weights, training, changed
        self._moves: dict[str, bool] = {}
        self.counts: set[str] = set()

    def batch_norm(self, x: Tensor, *args: Any) -> list[Any]:
        """Takes what any variant of `_native_batch_norm_legit` does."""
        given: list[Any] = [each.buffer if isinstance(each, Moved) else each for each in args]
        *state, momentum, epsilon = given
        measures = state.pop() if isinstance(state[-1], bool) else False
        weight, bias, mean, variance = state + [None] * (4 - len(state))
        batches, moves = None, measures and mean is not None
        if mean is not None and self._moves.setdefault(mean._value().name, moves) != moves:
            raise ValueError("expected every use of a batch norm to move its statistics, or none")
        if moves:
            batches = self._move(mean._value().name, variance._value().name)
        primitive = BatchNorm(epsilon, None if momentum == CUMULATIVE else momentum, mean is None)
        y = apply(primitive, x, weight, bias, mean, variance, batches)
        return [y, None, None, *(Moved(each) if moves else each for each in (mean, variance))]

    def _move(self, *names: str) -> Tensor | None:
        """Returns the count of batches that stands beside them, if there is one."""
        weights = self._weights
        if not (self._training and weights and all(name in weights for name in names)):
            raise ValueError(
                "expected running statistics to be buffers that move in training alone"
            )
        count = names[0].removesuffix("running_mean") + "num_batches_tracked"
        counted = count in weights and count in map(weights.first_name, self._changed)
        for name in (*names, *[count] * counted):
            weights.change(name, frozen=False)
        self.counts.update([count] * counted)
        return weights.stored(count) if counted else None
