"""A worker's place in one launch: its control connection to the driver, and its edges."""

import contextlib
import time
from collections.abc import Sequence

from sparkdl.exchange import memory
from sparkdl.exchange.buffers import Array
from sparkdl.exchange.compression import decode, room_for
from sparkdl.exchange.connection import TICK, Connection
from sparkdl.exchange.edges import Inlet, Inlets, Outlet, greet, hear_hello
from sparkdl.exchange.errors import Broken, DriverLost, RankTaken, Taken
from sparkdl.exchange.frames import Kind, Stamp, expect, tell
from sparkdl.exchange.heartbeat import Heartbeat
from sparkdl.exchange.invitation import Invitation
from sparkdl.exchange.listener import Listener, dial
from sparkdl.exchange.message import Message
from sparkdl.exchange.rows import Indices
from sparkdl.exchange.stream import Stream

LONGEST_TEXT = 40_000  # characters of a failure; JSON takes at most 12 bytes for one


class Membership:
    """`leaf` carries the worker's own sum, and `junction` that of the junction that it runs, if
    any. `weights` are the driver's own, if the two share memory.

    Edges to the driver are made at once. The others wait for `connect`, since their receivers may
    not have joined yet.
    """

    def __init__(self, invitation: Invitation, rank: int) -> None:
        self._invitation, self._rank = invitation, rank
        self._inlets = Inlets(invitation, rank)
        self._listener: Listener | None = None
        self._sending: dict[int, Stream] = {}  # by the edge's number
        with contextlib.ExitStack() as self._resources:
            try:
                self._join()
            except Broken as error:
                text = f"worker {rank} could not join the driver at {invitation.address}: {error}"
                raise (RankTaken if isinstance(error, Taken) else DriverLost)(text) from error
            self._resources = self._resources.pop_all()

    def close(self) -> None:
        self._resources.close()

    def connect(self) -> list[Inlet]:
        """A sender that cannot get through tells the driver, which ends the launch."""
        for outlet in self.outlets:
            if (receiver := outlet.edge.receiver) is not None:
                self._call(outlet, *self._locate(receiver))
        while (inlets := self._inlets.wait(TICK)) is None:
            self.heartbeat.check()
        self._stop_listening()
        return inlets

    def fetch(self, wanted: Sequence[tuple[str, Indices, Array]]) -> None:
        """For each table's name and sorted, distinct indices, fills an array with those rows."""
        indices = {str(i): each for i, (_, each, _) in enumerate(wanted)}
        question = Message({"tables": [name for name, _, _ in wanted]}, indices)
        rooms = [room_for(out, self._invitation.compressed) for _, _, out in wanted]
        self.heartbeat.ask(Kind.FETCH, question, rooms)
        for arrived, (_, _, out) in zip(rooms, wanted, strict=True):
            decode(arrived, out)

    def fail(self, kind: str, text: str) -> None:
        self.heartbeat.report(Kind.FAILED, kind=_shorten(kind), text=_shorten(text))

    def lost(self, error: Broken) -> DriverLost:
        """Also tells the driver."""
        whom = f"the driver at {self._invitation.address}"
        if error.peer is not None:
            whom = f"its neighbour, worker {error.peer}"
        text = f"worker {self._rank} lost {whom}: {error}"
        rank = self._rank if error.peer is None else error.peer
        self.heartbeat.report(Kind.LOST, rank=rank, cause=text)
        return DriverLost(text)

    def _join(self) -> None:
        to, closing = self._invitation, self._resources.callback
        control = self._dial(to.host, to.port, None)
        host = control.local_host
        closing(self._inlets.close)
        closing(self._stop_listening)
        if self._inlets.edges:
            ports = (*to.ports, 0)
            self._listener = Listener(host, ports, to.credentials, to.timeout, self._welcome)
        port = self._listener.port if self._listener else 0
        greet(control, to, rank=self._rank, host=host, port=port)
        self.heartbeat = Heartbeat(control, Stamp(to.launch), to.timeout, self._beat)
        self.heartbeat.start()
        closing(self.heartbeat.close)

        # Towards the driver, memory is shared only if each end can map the other's.
        address, buffers = to.shared_weights, to.buffers
        weights = memory.attach(address, buffers.size, buffers.dtype) if address else None
        offers = to.shared_memory if to.tree else weights is not None
        own = [(i, edge) for i, edge in to.edges().items() if edge.sender == self._rank]
        own.sort(key=lambda pair: len(pair[1].workers))
        self.outlets = [Outlet(to, number, edge, offers) for number, edge in own]
        for outlet in self.outlets:
            closing(outlet.close)
        for outlet in self.outlets:
            if outlet.edge.receiver is None:
                self._call(outlet, to.host, to.port)
        self.leaf, self.junction = self.outlets[0], self.outlets[1] if own[1:] else None
        self.weights = weights if self.leaf.shared else None

    def _dial(self, host: str, port: int, peer: int | None) -> Connection:
        connection = dial(host, port, self._invitation.credentials, self._invitation.timeout, peer)
        self._resources.callback(connection.close)
        return connection

    def _call(self, outlet: Outlet, host: str, port: int) -> None:
        outlet.connect(self._dial(host, port, outlet.edge.receiver))
        self._sending[outlet.number] = outlet.stream

    def _locate(self, rank: int) -> tuple[str, int]:
        while True:
            echo = self.heartbeat.ask(Kind.LOCATE, Message({"rank": rank}))
            if port := echo.field("port", int):
                return echo.field("host", str), port
            time.sleep(TICK)

    def _welcome(self, connection: Connection) -> bool:
        return self._inlets.welcome(connection, hear_hello(connection, self._invitation))

    def _stop_listening(self) -> None:
        listener, self._listener = self._listener, None
        if listener:
            listener.close()

    def _beat(self) -> None:
        """Say how much each end of an edge has sent, and hear the same of the other ends.

        Edge n has the ends 2n, its sender's, and 2n + 1.
        """
        ends = {2 * number: stream for number, stream in self._sending.copy().items()}
        ends |= {2 * n + 1: inlet.stream for n, inlet in self._inlets.arrived.copy().items()}
        note = {"ends": list(ends), "sent": [stream.sent for stream in ends.values()]}
        theirs = self.heartbeat.ask(Kind.HEARTBEAT, Message(note)).integers("sent")
        for stream, sent in zip(ends.values(), theirs, strict=False):
            stream.promised = sent


def stand_by(invitation: Invitation) -> None:
    """Let the driver count this task as a worker that it could have, until the launch ends."""
    to, stamp = invitation, Stamp(invitation.launch)
    with (
        contextlib.suppress(Broken),
        contextlib.closing(dial(to.host, to.port, to.credentials, to.timeout)) as control,
    ):
        greet(control, to, standby=True)
        while True:
            time.sleep(TICK)
            tell(control, Kind.HEARTBEAT, stamp)
            expect(control, stamp, Kind.ECHO)


def _shorten(text: str) -> str:
    """Keep both ends of a long text, since a traceback says most at its end."""
    if len(text) <= LONGEST_TEXT:
        return text
    return f"{text[: LONGEST_TEXT // 2]}\n[...]\n{text[-LONGEST_TEXT // 2 :]}"
