"""All that a worker needs to join one launch."""

from dataclasses import dataclass

from sparkdl.exchange.buffers import Buffers
from sparkdl.exchange.credentials import Credentials
from sparkdl.exchange.listener import address_text
from sparkdl.exchange.memory import Address


@dataclass(frozen=True)
class Invitation:
    """Made by `Hub.launch`. It holds the fit's secret, which its repr leaves out."""

    launch: int
    workers: int
    buffers: Buffers
    host: str
    port: int
    timeout: float
    credentials: Credentials
    shared_weights: Address | None
    sharded: bool
    ports: tuple[int, ...]  # where the workers of a ring prefer to listen

    @property
    def address(self) -> str:
        return address_text(self.host, self.port)
