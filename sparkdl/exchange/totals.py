"""What a step adds up beside the dense gradient."""

import math
import struct
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from sparkdl.exchange.buffers import Array
from sparkdl.exchange.frames import bad_frame
from sparkdl.exchange.invitation import Invitation
from sparkdl.exchange.message import LARGEST_MESSAGE
from sparkdl.exchange.rows import SparseRows, add_rows, put_rows, read_rows
from sparkdl.exchange.stream import Reading, Stream

_HEAD = struct.Struct("<QddQ")  # the tally's length, the seconds, the worker


class Total(NamedTuple):
    """The sum over some shards of their float64 `tally` and of each table's `rows`. Both are empty
    if those shards had no part in the batch.

    `worker` is the slowest that took part. It spent `seconds` on its data and on computing.
    """

    tally: Array
    rows: Mapping[str, SparseRows]
    seconds: tuple[float, float]
    worker: int = 0


def add_totals(first: Total, second: Total) -> Total:
    slower = second if sum(second.seconds) > sum(first.seconds) else first
    if not len(first.tally) or not len(second.tally):
        tally, rows = (first if len(first.tally) else second)[:2]
    else:
        tally = first.tally + second.tally
        rows = {name: add_rows(own, second.rows[name]) for name, own in first.rows.items()}
    return Total(tally, rows, slower.seconds, slower.worker)


def put_total(stream: Stream, total: Total, invitation: Invitation) -> None:
    stream.put(_HEAD.pack(len(total.tally), *total.seconds, total.worker), total.tally)
    for name in invitation.buffers.tables if len(total.tally) else ():
        put_rows(stream, total.rows[name], invitation.compressed)


def read_total(stream: Stream, invitation: Invitation, length: int) -> Reading[Total]:
    """Its tally is empty or has `length` numbers. If that is 0, it may have any number."""
    buffers, peer = invitation.buffers, stream.peer
    count, data, compute, worker = _HEAD.unpack((yield from stream.read(_HEAD.size)))
    if count > LARGEST_MESSAGE // 8 or (count and length and count != length):
        raise bad_frame(f"a tally of {length or 'fewer'} numbers", count, peer)
    if worker >= invitation.workers or not math.isfinite(data + compute):
        raise bad_frame("a worker and its seconds", (worker, data, compute), peer)
    tally, rows = np.frombuffer((yield from stream.read(8 * count)), np.float64), {}
    for name, table in buffers.tables.items() if count else ():
        rows[name] = yield from read_rows(stream, table, buffers.dtype, invitation.compressed)
    return Total(tally, rows, (data, compute), worker)
