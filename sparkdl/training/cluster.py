from collections.abc import Sequence
from dataclasses import dataclass

from sparkdl import _checks


@dataclass(frozen=True, kw_only=True)
class Cluster:
    """How the driver and the executors work together.

    host: the address at which executors reach the driver. By default, Spark's own.
    port: a port, or a range or list of them to choose from. By default, any that is free.
    tls: encrypts the channel. By default it is on when Spark's own encryption is.
    timeout: seconds of silence after which a worker is lost, and of waiting for a slot.
    max_relaunches: how often the stage may be launched again with no progress in between.
    shard_memory: bytes of rows that a worker holds before it spills to disk.
    shared_memory: whether processes on one machine may bypass TCP.
    compression: "bf16" rounds the weights and gradients that travel, which halves their bytes.
    min_workers, max_workers: the fewest workers to go on with, and the most to take up.
    """

    host: str | None = None
    port: int | Sequence[int] | None = None
    tls: bool | None = None
    timeout: float = 120.0
    max_relaunches: int = 3
    shard_memory: int | str = 2**30
    shared_memory: bool = True
    compression: str | None = None
    min_workers: int | None = None
    max_workers: int | None = None

    def __post_init__(self) -> None:
        if self.host is not None and not (isinstance(self.host, str) and self.host):
            _checks.refuse("host", "a host's name or address", self.host)
        if self.tls is not None:
            _checks.flag("tls", self.tls)
        _checks.number("timeout", self.timeout, above=0, maximum=10**6)
        _checks.integer("max_relaunches", self.max_relaunches, minimum=0)
        _checks.flag("shared_memory", self.shared_memory)
        if self.compression is not None:
            _checks.choice("compression", self.compression, ("bf16",))
        fewest = _checks.optional_integer("min_workers", self.min_workers)
        if self.max_workers is not None:
            _checks.integer("max_workers", self.max_workers, fewest or 1)
        self._ports()
        self._shard_bytes()

    def _ports(self) -> tuple[int, ...]:
        ports = (
            self.port
            if isinstance(self.port, Sequence)
            else [0 if self.port is None else self.port]
        )
        if not 0 < len(ports) <= 2**16:
            _checks.refuse("port", "a port, or a range or list of them", self.port)
        return tuple(_checks.integer("port", port, 0, 65535) for port in ports)

    def _shard_bytes(self) -> int:
        size: object = self.shard_memory
        if isinstance(size, str):  # as Spark writes sizes: "512m", "2g"
            text = size.strip().lower().removesuffix("b").removesuffix("i")
            if not (text[:-1].strip().isdecimal() and text[-1] in "kmgt"):
                _checks.refuse("shard_memory", 'bytes, or a size such as "512m"', size)
            size = int(text[:-1]) * 1024 ** ("kmgt".index(text[-1]) + 1)
        return _checks.integer("shard_memory", size, 0, 2**62)
