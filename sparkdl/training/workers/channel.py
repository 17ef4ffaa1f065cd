"""How many shards and workers there are, and what the pool needs of the way to them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from sparkdl import _checks
from sparkdl.exchange import EarlyUpdate, Message, Total
from sparkdl.graph import Array
from sparkdl.training.cluster import Cluster

ROWS_PER_WORKER = 16  # with fewer in a batch, a worker costs more than it gives
PAIRS_PER_WORKER = 64  # and with fewer, the contrastive loss has too few negatives
MOST_SHARDS = 4096


class Resized(Exception):
    """The workers should be launched again, though none has failed. Its text says why."""


@dataclass(frozen=True)
class Placement:
    """How many workers to use, and how they talk. None leaves the number to the cluster, and gives
    each of the first workers one shard."""

    workers: int | None
    batch_size: int | None
    aggregation: str
    cluster: Cluster
    shards: int | None = None
    fewest_rows: int = ROWS_PER_WORKER

    def __post_init__(self) -> None:
        fewest, most = self.cluster.min_workers, self.cluster.max_workers
        if self.workers and not (fewest or 1) <= self.workers <= (most or self.workers):
            _checks.refuse("workers", "a number from min_workers to max_workers", self.workers)
        for name, count in ("workers", self.workers), ("min_workers", fewest):
            if count and self.shards and count > self.shards:
                _checks.refuse(name, f"at most one for each of the {self.shards} shards", count)

    def workers_on(self, slots: int) -> int:
        """How many to begin with."""
        useful = slots if self.batch_size is None else self.batch_size // self.fewest_rows
        most = min(slots, self.shards or useful, self.cluster.max_workers or slots)
        return self.workers or max(most, self.cluster.min_workers or 1)


def require_negatives(name: str, batch_size: int | None, shards: int) -> None:
    """A pair that is alone in its shard's part of a batch has a loss of 0, and teaches nothing."""
    if batch_size and batch_size < 2 * shards:
        expected = f"at least {2 * shards}, since a shard's pairs are each other's negatives"
        _checks.refuse(name, expected, batch_size)


class Channel(Protocol):
    """Reaches the workers. The buffers, `slices`, `overlaps` and rounds are as on a `Hub`."""

    weights: Array
    gradient: Array
    slices: Sequence[slice]

    @property
    def tasks(self) -> int: ...

    @property
    def overlaps(self) -> bool: ...

    @property
    def rounding(self) -> str:
        """Under compression, all that decides which values are rounded. Otherwise nothing."""

    def launch(self) -> None:
        """Start the workers, ending any earlier ones. `WorkerLost` means that it may be retried."""

    def gather(self, request: dict[str, Any], weights: bool) -> list[Message]: ...

    def sum(self, request: dict[str, Any], update: EarlyUpdate | None) -> Total:
        """One training step. It may raise `Resized` in place of starting."""
