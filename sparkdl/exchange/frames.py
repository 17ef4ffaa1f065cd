"""Frames: a fixed header that names the launch and the round, then an optional message."""

import enum
import struct
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from sparkdl.exchange.connection import Connection
from sparkdl.exchange.errors import Broken
from sparkdl.exchange.message import LARGEST_MESSAGE, Message, decode, encode
from sparkdl.exchange.stream import Reading, Stream

T = TypeVar("T")

HEADER = struct.Struct("<HHIQQ")  # kind, flags, the message's bytes, launch, round
LARGEST_NOTE = 2**20  # of every frame but a request, a reply and a fetch


class Kind(enum.IntEnum):
    HELLO = 1  # who is connecting, and what for
    ANSWER = 2  # to a hello: a welcome, or the reason for a refusal

    # On a worker's control connection, where the driver answers each with an ECHO.
    HEARTBEAT = 3
    FAILED = 4  # the worker's own error
    LOST = 5  # one of the worker's edges broke
    LOCATE = 6  # where another worker listens
    FETCH = 7  # rows of tables, which follow the echo as raw arrays
    ECHO = 8

    # Down an edge.
    DEAL = 9  # each worker's shards from now on
    REQUEST = 10  # the weights that its flags name follow as raw arrays
    FINISH = 11

    # Up an edge.
    REPLY = 12  # for one shard
    SUM = 13  # denominators and slices of gradients follow as raw arrays
    TOTALS = 14  # and so do tallies and rows


_LARGEST: dict[int, int] = dict.fromkeys((Kind.REQUEST, Kind.REPLY, Kind.FETCH), LARGEST_MESSAGE)


class Flag:
    """Of a request. The first three say which weights follow it."""

    FROZEN, STATE, DENSE = 1, 2, 4
    SUMMING = 8
    FINE = 16  # the slices are the fine ones
    STREAMING = 32  # each slice of the sum is answered with that slice of the next weights


class Stamp(NamedTuple):
    launch: int
    round: int = 0  # from 1; 0 outside the rounds


@dataclass(slots=True)
class Frame:
    kind: int
    flags: int
    message: Message
    peer: int | None
    packed: bytearray  # as it arrived, to be passed on

    def field(self, name: str, expected: type[T]) -> T:
        value = self.message.note.get(name)
        if not isinstance(value, expected):
            raise bad_frame(f"{name!r} as {expected.__name__}", f"{value!r:.40}", self.peer)
        return value

    def integers(self, name: str) -> list[int]:
        values = self.field(name, list)
        if not all(type(each) is int for each in values):
            raise bad_frame(f"{name!r} as integers", f"{values!r:.40}", self.peer)
        return values


def bad_frame(expected: object, got: object, peer: int | None) -> Broken:
    return Broken(f"it sent a bad frame (expected {expected}, got {got})", peer)


def pack(kind: Kind, stamp: Stamp, message: Message | None = None, flags: int = 0) -> bytes:
    body = b"" if message is None else encode(message)
    return HEADER.pack(kind, flags, len(body), *stamp) + body


def tell(connection: Connection, kind: Kind, stamp: Stamp, /, **note: Any) -> None:
    connection.send(pack(kind, stamp, Message(note)))


def expect(connection: Connection, stamp: Stamp, *kinds: Kind) -> Frame:
    header = connection.read(HEADER.size)
    body = connection.read(_length(header, stamp, kinds, connection.peer))
    return _frame(header, body, connection.peer)


def put_frame(stream: Stream, packed: bytes | bytearray) -> None:
    stream.put(packed)
    stream.frames += 1


def read_frame(stream: Stream, stamp: Stamp, *kinds: Kind) -> Reading[Frame]:
    header = yield from stream.read(HEADER.size)
    body = yield from stream.read(_length(header, stamp, kinds, stream.peer))
    stream.frames += 1
    return _frame(header, body, stream.peer)


def _length(header: bytearray, stamp: Stamp, kinds: tuple[Kind, ...], peer: int | None) -> int:
    """A header is checked before any memory is set aside for the rest."""
    kind, _, length, launch, number = HEADER.unpack(header)
    if kind not in kinds:
        raise bad_frame(" or ".join(each.name for each in kinds), f"kind {kind}", peer)
    if (launch, number) != stamp:
        raise bad_frame(stamp, Stamp(launch, number), peer)
    limit = _LARGEST.get(kind, LARGEST_NOTE)
    if length > limit:
        raise bad_frame(f"at most {limit} bytes", length, peer)
    return int(length)


def _frame(header: bytearray, body: bytearray, peer: int | None) -> Frame:
    try:
        message = decode(body) if body else Message({}, {})
    except ValueError as error:
        raise bad_frame("a message", f"{error!s:.200}", peer) from error
    kind, flags, *_ = HEADER.unpack(header)
    return Frame(kind, flags, message, peer, header + body)
