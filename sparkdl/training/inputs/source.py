"""What the loop needs of the data and of the workers, wherever they are."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol

import pyarrow as pa

from sparkdl.exchange import Message, SparseRows
from sparkdl.graph import Array
from sparkdl.training.cluster import Cluster
from sparkdl.training.workers.spec import WorkerSpec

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
    """Reaches the workers. `round` and the three buffers are as on `exchange.Hub`."""

    weights: Array
    gradient: Array

    @property
    def rows(self) -> dict[int, SparseRows]: ...

    @property
    def tasks(self) -> int: ...

    def launch(self) -> None:
        """Start the workers, ending any earlier ones. `WorkerLost` means that it may be retried."""

    def round(self, request: Message, *, weights: bool, summing: bool) -> list[Message]: ...


class Source(Protocol):
    """The training rows, and then the validation rows if there are any."""

    @property
    def schemas(self) -> Sequence[pa.Schema]: ...

    def select(self, columns: Sequence[str]) -> None:
        """Say which columns the fit will read, before asking for any of their values."""

    def distinct(self, column: str, most: int, weight: str | None) -> list[str]:
        """The text of a column's values in the training rows, or of its lists' elements, without
        nulls and in no order. It stops at `most` + 1 of them. Rows that have 0 in the column
        `weight` do not count."""

    def channel(
        self, spec: WorkerSpec, placement: Placement
    ) -> AbstractContextManager[Channel]: ...

    def close(self) -> None: ...
