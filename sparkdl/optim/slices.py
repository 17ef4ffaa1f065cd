"""The update in slices, each taken as soon as its part of the gradient is summed."""

import math
from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any

from sparkdl._memory import aligned_zeros
from sparkdl.optim.passes import Array, Parameter
from sparkdl.optim.update import Updater

# Slices follow each other so closely that the threads are awake, and a smaller share pays.
_WEIGHTS_PER_THREAD = 2**15


class SlicedUpdate:
    """A step is `expect`, `begin`, `advance` for each slice, and `finish`, with the bits of
    `Updater.apply`. Only `finish` changes the weights or the optimizer's state, so a step may be
    dropped or begun again. For that, the slices work on a copy of the state.

    A parameter lies in the slices wholly or not at all, and the updater must be `elementwise`.
    """

    def __init__(self, updater: Updater, slices: Sequence[slice]) -> None:
        self._updater, live = updater, updater.buffers
        size = max(each.stop for each in slices)
        trial = [aligned_zeros(min(size, len(each)), each.dtype) for each in live]
        parts = [_within(updater.parameters, each) for each in slices]
        self._loads = [
            updater.copier([(x[s], y[s]) for x, y in zip(live, trial, strict=True)]) for s in slices
        ]
        self._passes = [updater.bind(each, trial, _WEIGHTS_PER_THREAD) for each in parts]
        sliced = {each.name for part in parts for each in part}
        self._rest = updater.bind([x for x in updater.parameters if x.name not in sliced], live)
        pairs = [(updater.gradient, updater.weights), *zip(trial, live, strict=True)]
        self._accept = updater.copier([(x[s], y[s]) for x, y in pairs for s in _joined(slices)])

    def expect(self, step: int, lr: float, loss_weight: float | None) -> None:
        """The gradient is to be divided by the denominator over `loss_weight`, if there is one."""
        self._step, self._lr, self._loss_weight = step, lr, loss_weight

    def begin(self, denominator: float) -> None:
        divisor = 1.0 if self._loss_weight is None else denominator / self._loss_weight
        self._updater.prepare(self._step, self._lr, divisor)
        self._squares = 0.0

    def advance(self, index: int) -> None:
        """Replace that slice of the gradient by the next weights."""
        passes = self._passes[index]
        self._loads[index].run()
        if passes.regularize:
            passes.regularize.run()
            self._squares += sum(passes.squares.tolist())
        passes.descend.run()

    def finish(self, rows: Mapping[str, tuple[Array, Array]]) -> bool:
        """Takes the rest of the step. `rows` and the result are those of `Updater.apply`."""
        if not (math.isfinite(self._squares) and self._updater.take(self._rest, self._step, rows)):
            return False
        self._accept.run()
        return True


def _within(parameters: Sequence[Parameter], span: slice) -> list[Any]:
    """The parts of them that lie in `span`."""
    parts = []
    for each in parameters:
        start, stop = max(each.offset, span.start), min(each.offset + each.size, span.stop)
        if start < stop:
            parts.append(SimpleNamespace(**vars(each) | {"offset": start, "size": stop - start}))
    return parts


def _joined(slices: Sequence[slice]) -> list[slice]:
    spans: list[slice] = []
    for each in sorted(slices, key=lambda x: x.start):
        touches = spans and spans[-1].stop == each.start
        spans.append(slice(spans.pop().start if touches else each.start, each.stop))
    return spans
