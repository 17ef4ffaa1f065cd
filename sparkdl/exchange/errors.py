"""What can go wrong on the channel."""


class WorkerLost(Exception):
    """On the driver: a worker closed, fell silent, never connected or sent a bad frame."""

    def __init__(self, message: str, rank: int | None = None) -> None:
        super().__init__(message)
        self.rank = rank


class WorkerFailed(Exception):
    """On the driver: a worker called `Link.fail`."""

    def __init__(self, rank: int, kind: str, text: str) -> None:
        super().__init__(rank, kind, text)
        self.rank, self.kind, self.text = rank, kind, text

    def __str__(self) -> str:
        return f"worker {self.rank} failed with {self.kind}: {self.text}"


class DriverLost(Exception):
    """On a worker: the driver is out of reach, refused this link or ended its launch."""


class RankTaken(DriverLost):
    """On a worker: another link of this launch has its rank."""


class Broken(Exception):
    """Inside the channel: the connection to worker `peer` (None: the driver) is of no more use."""

    def __init__(self, cause: str, peer: int | None = None) -> None:
        super().__init__(cause)
        self.peer = peer


class Refused(Broken):
    """The other end answered, and asking again would not change its answer."""


class Taken(Refused):
    """Another caller has the rank that this one asked for."""
