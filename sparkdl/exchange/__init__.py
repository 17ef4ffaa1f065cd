"""The gradient channel: moves and sums flat buffers between one driver and its workers.

The driver holds a `Hub` and each worker a `Link`. docs/exchange.md describes the protocol.
"""

from sparkdl.exchange.buffers import Buffers, Segment
from sparkdl.exchange.errors import DriverLost, RankTaken, WorkerFailed, WorkerLost
from sparkdl.exchange.hub import Hub
from sparkdl.exchange.invitation import Invitation
from sparkdl.exchange.link import Link
from sparkdl.exchange.message import Message
from sparkdl.exchange.rows import SparseRows

__all__ = [
    "Buffers",
    "DriverLost",
    "Hub",
    "Invitation",
    "Link",
    "Message",
    "RankTaken",
    "Segment",
    "SparseRows",
    "WorkerFailed",
    "WorkerLost",
]
