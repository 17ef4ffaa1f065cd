"""The gradient channel: moves and sums flat buffers between one driver and its workers.

The driver holds a `Hub` and each worker a `Link`. docs/exchange.md describes the protocol.
"""

from sparkdl.exchange.accumulator import Accumulator
from sparkdl.exchange.buffers import Buffers, Table
from sparkdl.exchange.errors import DriverLost, RankTaken, WorkerFailed, WorkerLost
from sparkdl.exchange.hub import EarlyUpdate, Hub
from sparkdl.exchange.invitation import Invitation
from sparkdl.exchange.link import Link
from sparkdl.exchange.membership import stand_by
from sparkdl.exchange.message import Message
from sparkdl.exchange.totals import Total
from sparkdl.exchange.tree import even_runs

__all__ = [
    "Accumulator",
    "Buffers",
    "DriverLost",
    "EarlyUpdate",
    "Hub",
    "Invitation",
    "Link",
    "Message",
    "RankTaken",
    "Table",
    "Total",
    "WorkerFailed",
    "WorkerLost",
    "even_runs",
    "stand_by",
]
