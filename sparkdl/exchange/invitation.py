"""All that a worker needs to join one launch."""

from dataclasses import dataclass

from sparkdl.exchange.buffers import Buffers
from sparkdl.exchange.credentials import Credentials
from sparkdl.exchange.listener import address_text
from sparkdl.exchange.memory import Address
from sparkdl.exchange.topology import Edge, edges_of


@dataclass(frozen=True)
class Invitation:
    """Made by `Hub.launch`. It holds the fit's secret, which its repr leaves out."""

    launch: int
    runs: tuple[range, ...]  # each worker's shards, until the driver deals them again
    tree: bool
    buffers: Buffers
    host: str
    port: int
    timeout: float
    credentials: Credentials
    compressed: bool
    shared_memory: bool
    shared_weights: Address | None
    ports: tuple[int, ...]  # where the junctions of a tree prefer to listen

    @property
    def address(self) -> str:
        return address_text(self.host, self.port)

    @property
    def workers(self) -> int:
        return len(self.runs)

    @property
    def shards(self) -> int:
        return self.runs[-1].stop

    def edges(self) -> dict[int, Edge]:
        return dict(enumerate(edges_of(self.workers, self.tree)))
