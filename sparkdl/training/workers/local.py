"""One worker in this process, which needs no socket."""

from collections.abc import Sequence

from sparkdl._memory import aligned_zeros
from sparkdl.data import Shard
from sparkdl.engine.cpu import usable_cores
from sparkdl.exchange import Message, SparseRows
from sparkdl.graph import Array
from sparkdl.training.workers.spec import WorkerSpec
from sparkdl.training.workers.worker import Worker


class LocalChannel:
    tasks, sends_weights = 1, False

    def __init__(self, spec: WorkerSpec, shards: Sequence[Shard]) -> None:
        buffers = spec.buffers
        self.weights: Array = aligned_zeros(buffers.size, buffers.dtype)
        self.gradient: Array = aligned_zeros(buffers.changing, buffers.dtype)
        self.rows: dict[int, SparseRows] = {}
        self._worker = Worker(spec, 0, shards, self.weights, self.gradient, usable_cores())

    def launch(self) -> None:
        pass

    def send_only(self, rows: dict[int, Array]) -> None:
        pass

    def round(self, request: Message, *, weights: bool, summing: bool) -> list[Message]:
        answer = self._worker.answer(request)
        self.rows = answer.rows or {}
        return [answer.message]
