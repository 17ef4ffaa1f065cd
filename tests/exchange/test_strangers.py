"""The channel as a server: callers without the secret, and frames that make no sense."""

import contextlib
import dataclasses
import random
import socket

import numpy as np
import pytest

from sparkdl.exchange import DriverLost, Link, Message, WorkerLost, listener, message
from sparkdl.exchange.connection import Connection
from sparkdl.exchange.credentials import GREETING, Credentials
from sparkdl.exchange.edges import greet
from sparkdl.exchange.errors import Broken
from sparkdl.exchange.frames import HEADER, Kind, Stamp, expect, pack
from tests.exchange.workers import check_step, launched, open_hub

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
    with open_hub(2, tls=tls) as hub, launched(hub, 2) as (invitation, _), call(invitation.port):
        for seed, length in enumerate([0, 1, 63, 64, 5000]):
            with call(invitation.port) as stranger:
                stranger.sendall(noise.randbytes(length))
                check_step(hub, seed)
        insider = listener.dial("127.0.0.1", invitation.port, invitation.credentials, 20)
        insider.send(pack(Kind.HELLO, Stamp(invitation.launch), Message({"rank": 0}))[:-3])
        insider.close()
        check_step(hub)


@pytest.mark.parametrize("tls", [False, True])
def test_a_wrong_secret_is_refused(tls):
    with open_hub(1, tls=tls) as hub:
        invitation = hub.launch(1)
        wrong = dataclasses.replace(invitation.credentials, secret=b"guess")
        with pytest.raises(DriverLost, match="secret"):
            Link(dataclasses.replace(invitation, credentials=wrong), 0)
        with Link(invitation, 0):
            assert hub.joined() == {0}


def test_only_the_fits_certificate_is_trusted():
    with open_hub(1, tls=True) as hub:
        invitation = hub.launch(1)
        other = dataclasses.replace(Credentials.make(True), secret=invitation.credentials.secret)
        with pytest.raises(DriverLost, match="certificate verify failed"):
            Link(dataclasses.replace(invitation, credentials=other), 0)


def test_a_junction_asks_for_the_secret_too_and_takes_each_of_its_edges_once():
    with open_hub(3, aggregation="sharded") as hub:
        invitation = hub.launch(3)
        with Link(invitation, 1) as link, contextlib.ExitStack() as stack:
            port = link._membership._listener.port

            def claim(edge, credentials=invitation.credentials, to=invitation):
                connection = listener.dial("127.0.0.1", port, credentials, 20)
                stack.callback(connection.close)
                greet(connection, to, edge=edge)

            with pytest.raises(Broken, match="secret"):
                claim(1, Credentials.make(False))
            with pytest.raises(Broken, match="launch is over"):
                claim(1, to=dataclasses.replace(invitation, launch=0))
            claim(1)
            for edge in (1, 0, -1, 99):
                with pytest.raises(Broken, match=f"edge {edge} is not awaited"):
                    claim(edge)


@pytest.mark.parametrize(
    ("table", "indices"),
    [
        ("held", [1]),
        (["fetched"], [1]),
        ("fetched", [2, 1]),
        ("fetched", [1, 1]),
        ("fetched", [-1]),
        ("fetched", [1000]),
        ("fetched", [[1]]),
        ("fetched", [1.0]),
    ],
)
def test_a_fetch_outside_the_tables_gets_nothing(table, indices):
    with open_hub(1) as hub, Link(hub.launch(1), 0) as link:
        with pytest.raises(DriverLost):
            link.fetch([(table, np.array(indices), np.empty((len(indices), 4), "f"))])
        with pytest.raises(WorkerLost, match="bad frame"):
            hub.admit(lambda: None, 20)


def test_a_stranger_learns_nothing_and_cannot_stay():
    with open_hub(1, timeout=0.2) as hub:
        port = hub.launch(1).port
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
        invitation = hub.launch(1)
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
