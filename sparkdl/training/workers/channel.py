"""How many workers there are, and what the pool needs of the way to them."""

from dataclasses import dataclass
from typing import Protocol

from sparkdl.exchange import Message, SparseRows
from sparkdl.graph import Array
from sparkdl.training.cluster import Cluster

ROWS_PER_WORKER = 16  # with fewer in a batch, a worker costs more than it gives


@dataclass(frozen=True)
class Placement:
    """How many workers to use, and how they talk. None leaves the number to the cluster."""

    workers: int | None
    batch_size: int | None
    aggregation: str
    cluster: Cluster

    def workers_on(self, slots: int) -> int:
        most = slots if self.batch_size is None else self.batch_size // ROWS_PER_WORKER
        return self.workers or max(1, min(slots, most))


class Channel(Protocol):
    """Reaches the workers. `round`, the three buffers and what is sent are as on `exchange.Hub`."""

    weights: Array
    gradient: Array

    @property
    def rows(self) -> dict[int, SparseRows]: ...

    @property
    def tasks(self) -> int: ...

    @property
    def sends_weights(self) -> bool: ...

    def send_only(self, rows: dict[int, Array]) -> None: ...

    def launch(self) -> None:
        """Start the workers, ending any earlier ones. `WorkerLost` means that it may be retried."""

    def round(self, request: Message, *, weights: bool, summing: bool) -> list[Message]: ...
