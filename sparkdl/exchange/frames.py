"""Frames: a fixed header that names the launch and the round, then an optional message."""

import enum
import struct
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from sparkdl.exchange.connection import Connection
from sparkdl.exchange.errors import Broken
from sparkdl.exchange.message import LARGEST_MESSAGE, Message, decode, encode

T = TypeVar("T")

HEADER = struct.Struct("<HHIQQ")  # kind, flags, the message's bytes, launch, round
LARGEST_NOTE = 2**20  # of every frame but a request and a reply


class Kind(enum.IntEnum):
    HELLO = 1  # who is connecting, and what for
    ANSWER = 2  # to a hello: a welcome, or the reason for a refusal
    HEARTBEAT = 3  # a heartbeat, or its echo
    FAILED = 4  # in place of a heartbeat: the worker's own error
    LOST = 5  # in place of a heartbeat: one of the worker's other connections broke
    NEIGHBOUR = 6  # the address of the next worker in the ring
    REQUEST = 7
    WEIGHTS = 8  # raw arrays follow
    REPLY = 9
    SUM = 10  # raw arrays follow
    FINISH = 11


_LARGEST: dict[int, int] = {Kind.REQUEST: LARGEST_MESSAGE, Kind.REPLY: LARGEST_MESSAGE}

# The flags of a request.
WITH_WEIGHTS = 1
SUMMING = 2


class Stamp(NamedTuple):
    launch: int
    round: int = 0  # from 1; 0 outside the rounds


@dataclass(slots=True)
class Frame:
    kind: int
    flags: int
    message: Message
    peer: int | None

    def field(self, name: str, expected: type[T]) -> T:
        value = self.message.note.get(name)
        if not isinstance(value, expected):
            raise bad_frame(f"{name!r} as {expected.__name__}", f"{value!r:.40}", self.peer)
        return value


def bad_frame(expected: object, got: object, peer: int | None) -> Broken:
    return Broken(f"it sent a bad frame (expected {expected}, got {got})", peer)


def pack(kind: Kind, stamp: Stamp, message: Message | None = None, flags: int = 0) -> bytes:
    body = b"" if message is None else encode(message)
    return HEADER.pack(kind, flags, len(body), *stamp) + body


def tell(connection: Connection, kind: Kind, stamp: Stamp, /, **note: Any) -> None:
    connection.send(pack(kind, stamp, Message(note)))


def expect(connection: Connection, stamp: Stamp, *kinds: Kind) -> Frame:
    """Read one frame. Its header is checked before any memory is set aside for the rest."""
    peer = connection.peer
    kind, flags, length, launch, number = HEADER.unpack(connection.read(HEADER.size))
    if kind not in kinds:
        raise bad_frame(" or ".join(each.name for each in kinds), f"kind {kind}", peer)
    if (launch, number) != stamp:
        raise bad_frame(stamp, Stamp(launch, number), peer)
    limit = _LARGEST.get(kind, LARGEST_NOTE)
    if length > limit:
        raise bad_frame(f"at most {limit} bytes", length, peer)
    try:
        message = decode(connection.read(length)) if length else Message({}, {})
    except ValueError as error:
        raise bad_frame("a message", f"{error!s:.200}", peer) from error
    return Frame(kind, flags, message, peer)
