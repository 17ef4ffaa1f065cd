"""The channel as a server: callers without the secret, and frames that make no sense."""

import contextlib
import dataclasses
import random
import socket

import numpy as np
import pytest

from sparkdl._memory import aligned_zeros
from sparkdl.exchange import DriverLost, Link, Message, listener, message
from sparkdl.exchange.connection import Connection
from sparkdl.exchange.credentials import GREETING, Credentials
from sparkdl.exchange.errors import Broken
from sparkdl.exchange.frames import HEADER, Kind, Stamp, expect, pack
from sparkdl.exchange.rows import checked_rows
from sparkdl.exchange.sums import GradientSender, GradientSum
from sparkdl.exchange.weights import WeightCopy, WeightSource
from tests.exchange.workers import BUFFERS, assert_sum, draw, launched, open_hub, step

STAMP = Stamp(3, 7)
SAMPLE = Message(
    {"text": "na\u00efve\n", "loss": float("inf"), "list": [1, None]},
    {
        "tally": np.arange(6.0).reshape(2, 3).T,
        "flags": np.array([True, False, True]),
        "none": np.empty((0, 2), np.int32),
        "count": np.array(2**62),
    },
)


def call(port):
    return socket.create_connection(("127.0.0.1", port), timeout=20)


def rest(sock):
    """All that the other end says until it hangs up."""
    with contextlib.suppress(ConnectionResetError), sock.makefile("rb") as file:
        return file.read()
    return b""


@contextlib.contextmanager
def arriving(data):
    near, far = socket.socketpair()
    with near, far:
        far.sendall(data)
        far.shutdown(socket.SHUT_WR)
        yield Connection(near, 20)


@pytest.mark.parametrize("tls", [False, True])
def test_strangers_do_not_disturb_the_rounds(tls):
    noise = random.Random(0)
    with open_hub(2, tls=tls) as hub, launched(hub) as (invitation, _), call(invitation.port):
        for seed, length in enumerate([0, 1, 63, 64, 5000]):
            with call(invitation.port) as stranger:
                stranger.sendall(noise.randbytes(length))
                step(hub, seed)
            assert_sum(hub, range(2), seed)
        insider = listener.dial("127.0.0.1", invitation.port, invitation.credentials, 20)
        insider.send(pack(Kind.HELLO, Stamp(invitation.launch), Message({"rank": 0}))[:-3])
        insider.close()
        step(hub)
        assert_sum(hub, range(2), 0)


@pytest.mark.parametrize("tls", [False, True])
def test_a_wrong_secret_is_refused(tls):
    with open_hub(1, tls=tls) as hub:
        invitation = hub.launch()
        wrong = dataclasses.replace(invitation.credentials, secret=b"guess")
        with pytest.raises(DriverLost, match="secret"):
            Link(dataclasses.replace(invitation, credentials=wrong), 0)
        with Link(invitation, 0):
            assert hub.joined() == {0}


def test_only_the_fits_certificate_is_trusted():
    with open_hub(1, tls=True) as hub:
        invitation = hub.launch()
        other = dataclasses.replace(Credentials.make(True), secret=invitation.credentials.secret)
        with pytest.raises(DriverLost, match="certificate verify failed"):
            Link(dataclasses.replace(invitation, credentials=other), 0)


def test_a_worker_of_a_ring_asks_for_the_secret_too():
    with open_hub(2, aggregation="sharded") as hub:
        invitation = hub.launch()
        with Link(invitation, 1) as link, pytest.raises(Broken, match="secret"):
            listener.dial("127.0.0.1", link._ring.port, Credentials.make(False), 20)


def test_a_stranger_learns_nothing_and_cannot_stay():
    with open_hub(1, timeout=0.2) as hub:
        port = hub.launch().port
        with call(port) as idle, call(port) as guessing:
            guessing.sendall(bytes(64))
            challenges = rest(idle), rest(guessing)
    assert [len(each) - len(GREETING) for each in challenges] == [32, 64]
    assert challenges[1].endswith(bytes(32))
    assert not challenges[1].startswith(challenges[0])


def test_a_crowd_of_strangers_leaves_room_for_a_worker(monkeypatch):
    monkeypatch.setattr(listener, "MOST_STRANGERS", 4)
    monkeypatch.setattr(listener, "LONGEST_GREETING", 60)
    with open_hub(1, timeout=60) as hub, contextlib.ExitStack() as stack:
        invitation = hub.launch()
        crowd = [stack.enter_context(call(invitation.port)) for _ in range(12)]
        with Link(invitation, 0):
            assert hub.joined() == {0}
        assert all(len(rest(each)) <= len(GREETING) + 32 for each in crowd[:8])


def test_a_message_arrives_as_it_left():
    with arriving(pack(Kind.REPLY, STAMP, SAMPLE)) as connection:
        arrived = expect(connection, STAMP, Kind.REPLY).message
    assert arrived.note == SAMPLE.note
    assert list(arrived.arrays) == list(SAMPLE.arrays)
    for name, array in arrived.arrays.items():
        np.testing.assert_array_equal(array, SAMPLE.arrays[name], strict=True)
        assert array.flags.aligned


def test_objects_and_oversized_messages_are_not_sent(monkeypatch):
    with pytest.raises(ValueError, match=r"arrays\['names'\]: expected booleans"):
        message.encode(Message({}, {"names": np.array([None])}))
    monkeypatch.setattr(message, "LARGEST_MESSAGE", 100)
    with pytest.raises(ValueError, match="at most 100 bytes"):
        message.encode(SAMPLE)


@pytest.mark.parametrize(
    ("header", "complaint"),
    [
        ((Kind.REPLY, 0, 2**28 + 1, 3, 7), "at most 268435456 bytes"),
        ((Kind.HELLO, 0, 2**20 + 1, 3, 7), "at most 1048576 bytes"),
        ((Kind.REPLY, 0, 0, 2, 7), "launch=2"),
        ((Kind.REPLY, 0, 0, 3, 6), "round=6"),
        ((99, 0, 0, 3, 7), "kind 99"),
    ],
)
def test_a_header_is_refused_before_its_body_is_read(header, complaint):
    with arriving(HEADER.pack(*header)) as connection, pytest.raises(Broken, match=complaint):
        expect(connection, STAMP, Kind.REPLY, Kind.HELLO)


@pytest.mark.parametrize(
    "text",
    [
        "[" * 100_000,
        "[[], []]",
        "[{}, 3]",
        '[{}, [["a", "|O", [1]]]]',
        '[{}, [["a", "<f8", [-1]]]]',
        '[{}, [["a", "<f8", [1.0]]]]',
        '[{}, [["a", "<f8", [2]]]]',
        f'[{{}}, [["a", "<f8", [{2**80}]]]]',
        '[{}, [[[], "<f8", [1]]]]',
        "[{}, []]",
    ],
    ids=range(10),
)
def test_a_malformed_message_is_a_value_error(text):
    with pytest.raises(ValueError, match=r"expected|smaller"):
        message.decode(bytearray(len(text).to_bytes(8, "little") + text.encode() + bytes(8)))


def mutations(data, count):
    chance = random.Random(len(data))
    for _ in range(count):
        mutant = bytearray(data)
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(mutant) + 1)
            junk = chance.choice([chance.randbytes(1), b"\xff" * 8, b"9", b"-", b"[", b""])
            mutant[at : at + chance.choice([len(junk)] * 6 + [0, 1, len(mutant)])] = junk
        yield mutant


def test_fuzzed_frames_are_read_or_refused():
    """No other exception, no wait, and no write outside what the frame may change."""
    segments = BUFFERS.segments[:3]
    buffers = dataclasses.replace(BUFFERS, segments=segments, changing=4107, size=4200)
    dense, rows = draw(buffers, 0, 1)
    source = WeightSource(buffers, aligned_zeros(buffers.size, "float32"))
    source.take(STAMP)
    source.touch(rows)
    weights = np.ones(buffers.size, "float32")
    copy, total = WeightCopy(buffers, weights), GradientSum(buffers, dense.copy())

    def read_sum(connection):
        total.start()
        total.add(STAMP, connection, None)
        assert all(0 <= index < 1000 for index in total.finish()[2][0])

    def read_weights(connection):
        copy.update(STAMP, connection, None)
        assert (weights[buffers.changing :] == 1).all()

    readers = [
        ([pack(Kind.REPLY, STAMP, SAMPLE)], lambda each: expect(each, STAMP, Kind.REPLY)),
        (GradientSender(buffers, dense).frame(STAMP, checked_rows(rows, buffers), False), read_sum),
        (source.take(STAMP), read_weights),
    ]
    for parts, read in readers:
        refused = 0
        for mutant in mutations(b"".join(map(bytes, parts)), 1500):
            with arriving(mutant) as connection:
                try:
                    read(connection)
                except Broken:
                    refused += 1
        assert 100 < refused < 1400
