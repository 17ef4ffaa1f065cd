"""Plans for a graph that packs its rows, whose total of tokens changes from batch to batch."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sparkdl.engine.plan import Inference, Step
from sparkdl.graph import Array

_FINEST = 8  # tokens
_BUCKETS_AN_OCTAVE = 16  # so filler is 2% of the tokens on average


def bucket(padded: Sequence[Array]) -> int:
    """The size of the packed axis for these (batch, length) ids. It follows from them alone, so no
    result depends on the plans that were made before."""
    count = max(int(np.count_nonzero(ids)) for ids in padded) or 1
    width = max(_FINEST, (1 << count.bit_length() - 1) // _BUCKETS_AN_OCTAVE)
    return min(-(-count // width) * width, max(ids.size for ids in padded))


class Bucketed:
    """Stands for a plan that is filled before its tokens can be counted. It lends out the arrays of
    the smallest plan to be filled, and each run copies them to the plan of their bucket."""

    _FILLED = ("inputs", "targets", "batch", "weight", "factors", "key")

    def __init__(self, plan_for: Callable[[int], Inference | Step], packed: Sequence[int]) -> None:
        self._plan_for, self._packed = plan_for, packed
        self._front = self._latest = plan_for(1)

    def run(self) -> None:
        self._filled().run()

    def run_in_stages(self, gate: Callable[[int, int], None]) -> None:
        self._filled().run_in_stages(gate)

    def _filled(self) -> Any:
        self._latest = self._front  # or it would keep an arena alive while a larger one is made
        self._latest = self._plan_for(bucket([self._front.inputs[i] for i in self._packed]))
        for place, array in zip(self._latest.filled, self._front.filled, strict=True):
            np.copyto(place, array)
        return self._latest

    def __getattr__(self, name: str) -> Any:
        return getattr(self._front if name in self._FILLED else self._latest, name)
