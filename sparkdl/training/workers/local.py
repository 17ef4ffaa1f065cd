"""One worker in this process, which needs no socket."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from sparkdl._memory import aligned_zeros
from sparkdl.data import Shard
from sparkdl.engine.cpu import usable_cores
from sparkdl.exchange import Accumulator, EarlyUpdate, Message, Total
from sparkdl.graph import Array
from sparkdl.training.workers.spec import WorkerSpec
from sparkdl.training.workers.worker import Worker


class LocalChannel:
    """`parts` are the training rows, and the validation rows if there are any."""

    tasks, overlaps, rounding = 1, False, ""
    slices: Sequence[slice] = ()

    def __init__(self, spec: WorkerSpec, parts: Sequence[Shard], shards: int) -> None:
        buffers = spec.buffers
        self.weights: Array = aligned_zeros(buffers.size, buffers.dtype)
        self.gradient: Array = aligned_zeros(buffers.changing, buffers.dtype)
        self._run, self._slices = range(shards), buffers.slices(fine=False)
        slots: dict[int, Array] = defaultdict(
            lambda: aligned_zeros(buffers.gradient_size, buffers.dtype)
        )
        self._accumulator = Accumulator(slots, shards, self._run, 0) if shards > 1 else None
        dealt = dict(enumerate(zip(*(part.dealt(shards) for part in parts), strict=True)))
        gradient = slots[0] if self._accumulator else self.gradient
        self._worker = Worker(
            spec, dealt, self.weights, gradient, usable_cores(), packed=shards > 1
        )

    def launch(self) -> None:
        pass

    def gather(self, request: dict[str, Any], weights: bool) -> list[Message]:
        return self._worker.answer(request, self._run)

    def sum(self, request: dict[str, Any], update: EarlyUpdate | None) -> Total:
        accumulator = self._accumulator
        if not accumulator:
            return self._worker.step(0, None, **request)
        with np.errstate(over="ignore", invalid="ignore"):  # the loop reports a diverging run
            for shard in self._run[:-1]:
                accumulator.keep(self._worker.step(shard, None, **request))
            (total,) = accumulator.finish(self._worker.step(self._run[-1], None, **request))
            for each in self._slices:
                (self.gradient[each.driver],) = accumulator.finish_slice(each.gradient)
        return total
