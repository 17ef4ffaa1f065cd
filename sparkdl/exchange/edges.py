"""The two ends of an edge: how they meet, and how gradients cross between them.

An edge carries a gradient for each subtree of the shards below it. The sender has those in its
slots. A receiver that can map the slots reads them there, and is only told when a slice is ready.
"""

import threading
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sparkdl._memory import aligned_zeros
from sparkdl.exchange import memory
from sparkdl.exchange.buffers import Array
from sparkdl.exchange.compression import encoded
from sparkdl.exchange.connection import Connection
from sparkdl.exchange.errors import Broken, Taken
from sparkdl.exchange.frames import Frame, Kind, Stamp, expect, tell
from sparkdl.exchange.invitation import Invitation
from sparkdl.exchange.stream import Stream
from sparkdl.exchange.topology import Edge

OVER = "its launch is over"
READY = b"\x01"  # in place of a slice that is shared


def greet(connection: Connection, invitation: Invitation, **note: Any) -> Frame:
    """Say hello, and return the welcome."""
    tell(connection, Kind.HELLO, Stamp(invitation.launch), **note)
    answer = expect(connection, Stamp(0), Kind.ANSWER)  # the listener's launch may be another
    if refusal := answer.field("refusal", str):
        raise (Taken if answer.field("taken", bool) else Broken)(refusal, connection.peer)
    return answer


def hear_hello(connection: Connection, invitation: Invitation) -> Frame:
    try:
        return expect(connection, Stamp(invitation.launch), Kind.HELLO)
    except Broken:
        answer_hello(connection, OVER)
        raise


def answer_hello(connection: Connection, refusal: str, taken: bool = False, **note: Any) -> None:
    tell(connection, Kind.ANSWER, Stamp(0), refusal=refusal, taken=taken, **note)


def _slots_shape(invitation: Invitation) -> tuple[int, int]:
    """A run has at most two subtrees on each level. A slot takes no memory until it is used."""
    return 2 * invitation.shards.bit_length(), invitation.buffers.gradient_size


class Outlet:
    """The sender's end. It has its `slots` at once, and its `stream` after `connect`."""

    stream: Stream

    def __init__(self, invitation: Invitation, number: int, edge: Edge, offers: bool) -> None:
        self.number, self.edge, self.shared = number, edge, False
        self._invitation = invitation
        (count, size), dtype = _slots_shape(invitation), invitation.buffers.dtype
        self._region = memory.share(count * size, dtype) if offers else None
        self.slots: Mapping[int, Array] = (
            dict(enumerate(self._region.array.reshape(count, size)))
            if self._region
            else defaultdict(lambda: aligned_zeros(size, dtype))
        )

    def connect(self, connection: Connection) -> None:
        offer = self._region.address._asdict() if self._region else {}
        welcome = greet(connection, self._invitation, edge=self.number, **offer)
        self.shared = bool(offer) and welcome.field("shared", bool)
        self.stream = Stream(connection)

    def put_slice(self, gradients: list[Array]) -> None:
        """The same slice of each subtree's gradient, which lies in that subtree's slot."""
        if self.shared:
            self.stream.put(READY)
        else:
            self.stream.put(*[encoded(each, self._invitation.compressed) for each in gradients])

    def close(self) -> None:
        if self._region:
            self._region.close()


@dataclass(frozen=True)
class Inlet:
    """The receiver's end, with the sender's slots if it could map them."""

    edge: Edge
    stream: Stream
    slots: Array | None


class Inlets:
    """Those of one receiver, by their edges' numbers, as their senders call."""

    def __init__(self, invitation: Invitation, receiver: int | None) -> None:
        self.arrived: dict[int, Inlet] = {}
        self.edges = {i: x for i, x in invitation.edges().items() if x.receiver == receiver}
        self._invitation = invitation
        self._changed = threading.Condition()
        self._closed = False

    def welcome(self, connection: Connection, hello: Frame) -> bool:
        """True if the connection is now an inlet's."""
        number, slots = hello.field("edge", int), self._offered(hello)
        with self._changed:
            awaited = number in self.edges and number not in self.arrived
            refusal = OVER if self._closed else "" if awaited else f"edge {number} is not awaited"
            answer_hello(connection, refusal, shared=slots is not None)
            if not refusal:
                connection.peer = self.edges[number].sender
                self.arrived[number] = Inlet(self.edges[number], Stream(connection), slots)
                self._changed.notify_all()
        return not refusal

    def wait(self, seconds: float) -> list[Inlet] | None:
        """All of them in order, unless some are still missing after that time."""
        with self._changed:
            whole = self._changed.wait_for(lambda: len(self.arrived) == len(self.edges), seconds)
            return [self.arrived[number] for number in self.edges] if whole else None

    def close(self) -> None:
        with self._changed:
            self._closed = True
            while self.arrived:
                self.arrived.popitem()[1].stream.close()

    def _offered(self, hello: Frame) -> Array | None:
        if not self._invitation.shared_memory or "name" not in hello.message.note:
            return None
        process, descriptor = hello.field("process", int), hello.field("descriptor", int)
        address = memory.Address(process, descriptor, hello.field("name", str))
        count, size = _slots_shape(self._invitation)
        slots = memory.attach(address, count * size, self._invitation.buffers.dtype)
        return None if slots is None else slots.reshape(count, size)
