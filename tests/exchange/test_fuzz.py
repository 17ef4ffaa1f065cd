"""Every frame that can arrive, damaged: it is read or refused, with no other error and no wait."""

import contextlib
import dataclasses
import random
import socket
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

from sparkdl.exchange import Buffers, DriverLost, Link, Message, Table
from sparkdl.exchange.compression import encoded
from sparkdl.exchange.connection import Connection
from sparkdl.exchange.edges import Inlet, greet
from sparkdl.exchange.errors import Broken
from sparkdl.exchange.frames import Flag, Kind, Stamp, expect, pack
from sparkdl.exchange.heartbeat import Heartbeat
from sparkdl.exchange.junction import Junction
from sparkdl.exchange.rendezvous import Rendezvous
from sparkdl.exchange.stream import Pump, Stream
from sparkdl.exchange.totals import put_total
from tests.exchange.test_strangers import SAMPLE, STAMP, arriving
from tests.exchange.workers import draw, open_hub

TABLES = {"table": Table((40, 160), 30, 4)}
BUFFERS = Buffers("float32", 200, 170, ((0, 40),), TABLES, TABLES)


def mutations(data, count):
    chance = random.Random(len(data))
    for _ in range(count):
        mutant = bytearray(data)
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(mutant) + 1)
            junk = chance.choice([chance.randbytes(1), b"\xff" * 8, b"9", b"-", b"[", b""])
            mutant[at : at + chance.choice([len(junk)] * 6 + [0, 1, len(mutant)])] = junk
        yield mutant


def fuzz(parts, read, count=1000):
    data, refused = b"".join(map(bytes, parts)), 0
    with arriving(data) as connection:
        read(connection)
    for mutant in mutations(data, count):
        with arriving(mutant) as connection, np.errstate(all="ignore"):
            try:
                read(connection)
            except (Broken, DriverLost):
                refused += 1
    assert count / 15 < refused < count


def run(reader, stream):
    pump = Pump([stream], 20, lambda: pytest.fail("it waited"))
    pump.start(reader)
    pump.run()


@pytest.fixture(params=[False, True], ids=["plain", "compressed"])
def invitation(request):
    with open_hub(3, BUFFERS, compressed=request.param) as hub:
        return dataclasses.replace(hub.launch(2), runs=(range(1), range(1, 3)))


def test_a_message():
    fuzz([pack(Kind.REPLY, STAMP, SAMPLE)], lambda each: expect(each, STAMP, Kind.REPLY))


def test_what_comes_up_an_edge(invitation):
    """It is that of the second worker, whose two shards are no subtree."""
    drawn, sent = [draw(BUFFERS, shard, 1) for shard in (1, 2)], []
    sent += [pack(Kind.SUM, STAMP), np.ones(2)]
    sent += [*(encoded(x, invitation.compressed) for x, _ in drawn), pack(Kind.TOTALS, STAMP)]
    for _, total in drawn:
        put_total(SimpleNamespace(put=lambda *parts: sent.extend(parts)), total, invitation)

    def add_up(stream):
        junction = Junction(
            invitation, [Inlet(invitation.edges()[1], stream, None)], invitation.runs
        )
        yield from junction.denominators(STAMP)
        yield from junction.add(slice(0, 40), np.empty((2, 40), "f"))
        for total in (yield from junction.totals(STAMP)):
            assert total.worker < 2
            assert all(0 <= index < 30 for rows in total.rows.values() for index in rows[0])

    fuzz(sent, lambda connection: run(add_up(stream := Stream(connection)), stream))


def test_what_comes_down_an_edge():
    with open_hub(3, BUFFERS) as hub, Link(hub.launch(2), 0) as link:
        link._connect()
        link._membership.heartbeat.report = lambda *kind, **note: None
        sent = [pack(Kind.DEAL, STAMP, Message({"stops": [1, 3]}))]
        sent += [
            pack(Kind.REQUEST, STAMP, Message({}), Flag.STATE | Flag.DENSE | Flag.SUMMING),
            np.ones(50, "f"),
        ]

        def follow(connection):
            link._feed = Stream(connection)
            run(link._follow(STAMP), link._feed)
            assert link.shards in (range(1), range(2))

        fuzz(sent, follow)


def test_what_a_control_connection_carries(invitation):
    stamp = Stamp(invitation.launch)
    notes = {
        Kind.HELLO: Message({"rank": 1, "host": "127.0.0.1", "port": 1}),
        Kind.HEARTBEAT: Message({"ends": [2, 3], "sent": [10, 20]}),
        Kind.LOCATE: Message({"rank": 1}),
        Kind.FETCH: Message({"tables": ["table"]}, {"0": np.array([1, 29])}),
        Kind.LOST: Message({"rank": 0, "cause": "the last frame was read"}),
    }
    data, read_to_the_end = b"".join(pack(x, stamp, y) for x, y in notes.items()), 0
    for mutant in [data, *mutations(data, 1000)]:
        rendezvous = Rendezvous(invitation, np.ones(BUFFERS.size, "f"))
        near, far = socket.socketpair()
        with near, far, contextlib.suppress(Broken):
            far.sendall(mutant)
            far.shutdown(socket.SHUT_WR)
            rendezvous.welcome(Connection(near, 20))
        read_to_the_end += "the last frame was read" in str(rendezvous.fault)
    assert 0 < read_to_the_end < 500


def test_what_a_worker_hears_on_its_control_connection(invitation):
    stamp, mute = Stamp(invitation.launch), lambda *parts: None
    sent = [pack(Kind.ANSWER, Stamp(0), Message({"refusal": "", "taken": False}))]
    sent += [pack(Kind.ECHO, stamp, Message({"sent": [1, 2]}))]
    sent += [pack(Kind.ECHO, stamp), np.ones(8, "f")]

    def listen(connection):
        connection.send = mute
        greet(connection, invitation)
        heartbeat = Heartbeat(connection, stamp, 20, mute)
        heartbeat.ask(Kind.HEARTBEAT, Message({})).integers("sent")
        heartbeat.ask(Kind.FETCH, Message({}), [np.empty(8, "f")])

    fuzz(sent, listen)


@pytest.mark.parametrize(
    "note", [{"standby": True}, {"edge": 1, "process": 12345, "descriptor": 999, "name": "x"}]
)
def test_the_hello_of_a_standby_or_an_edge(invitation, note):
    invitation, stamp = (
        dataclasses.replace(invitation, shared_memory=True),
        Stamp(invitation.launch),
    )
    data, refused = pack(Kind.HELLO, stamp, Message(note)) + pack(Kind.HEARTBEAT, stamp), 0
    for mutant in mutations(data, 500):
        rendezvous = Rendezvous(invitation, np.ones(BUFFERS.size, "f"))
        near, far = socket.socketpair()
        # The address is only read, since a damaged one may name any process.
        with near, far, mock.patch("sparkdl.exchange.memory.attach", return_value=None):
            far.sendall(mutant)
            far.shutdown(socket.SHUT_WR)
            try:
                rendezvous.welcome(Connection(near, 20))
            except Broken:
                refused += 1
        assert (rendezvous.fault, rendezvous.standbys) == (None, set())
    assert 50 < refused < 500
