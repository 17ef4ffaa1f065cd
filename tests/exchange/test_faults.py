"""Workers that die, freeze, fail, dawdle or come twice, and connections that are cut."""

import dataclasses
import gc
import multiprocessing
import os
import signal
import socket
import threading
import time

import numpy as np
import pytest

from sparkdl.exchange import (
    DriverLost,
    Link,
    Message,
    RankTaken,
    Total,
    WorkerFailed,
    WorkerLost,
    stand_by,
)
from sparkdl.exchange.frames import Kind, pack
from tests.exchange.workers import (
    TRANSPORTS,
    answer,
    check_step,
    dense_buffers,
    launched,
    open_hub,
    serve,
    step,
)

TIMEOUT = 0.6  # for the tests that wait it out


def on(*names):
    return pytest.mark.parametrize("options", [TRANSPORTS[name] for name in names], ids=names)


def at_second_request(act):
    def worker(invitation, rank):
        with Link(invitation, rank) as link:
            answer(link, link.receive())
            link.receive()
            act(link)

    return worker


def cut(stream):
    """Let a stream's bytes vanish on the way, as behind a firewall that has forgotten it."""

    def lose():
        while stream.backlog:
            stream.sent += len(stream.backlog.pop())

    stream.flush = lose


@on(*TRANSPORTS)
@pytest.mark.parametrize("rank", [0, 2, 4])  # in a tree: a leaf, an inner node, and one below it
def test_a_worker_that_leaves_is_named_and_the_next_launch_is_whole(options, rank):
    with open_hub(7, **options) as hub:
        hub.weights[:] = 1
        with launched(hub, 5, {rank: at_second_request(Link.close)}):
            step(hub)
            with pytest.raises(WorkerLost, match="closed") as lost:
                step(hub)
            assert lost.value.rank == rank
            with pytest.raises(WorkerLost, match="closed"):
                step(hub)
        assert (hub.weights == 1).all()
        with launched(hub, 4):
            check_step(hub, 5)


def test_a_standby_is_counted_while_it_lasts_and_is_no_fault():
    with open_hub(2) as hub, launched(hub, 2) as (invitation, _):
        standby = threading.Thread(target=stand_by, args=(invitation,))
        standby.start()
        while not hub.standbys:
            check_step(hub)
        next(iter(hub._rendezvous.standbys)).interrupt()
        standby.join()
        while hub.standbys:
            check_step(hub)
        check_step(hub)


@on("tcp", "shared", "tree-tls")
def test_a_failure_reaches_the_driver_while_it_waits_for_another(options):
    text = "start" + "\U0001f600" * 10**6 + "end"
    over = threading.Event()
    special = {
        0: at_second_request(lambda link: over.wait(20)),
        1: at_second_request(lambda link: link.fail("ValueError", text)),
    }
    with open_hub(3, **options) as hub, launched(hub, 3, special):
        step(hub)
        with pytest.raises(WorkerFailed) as failed:
            step(hub)
        over.set()
    assert (failed.value.rank, failed.value.kind) == (1, "ValueError")
    assert failed.value.text.startswith("start")
    assert failed.value.text.endswith("end")


def test_a_failure_before_all_have_joined():
    with open_hub(2) as hub:
        with Link(hub.launch(2), 1) as link:
            link.fail("ImportError", "no such layer")
        with pytest.raises(WorkerFailed, match="worker 1 failed with ImportError: no such layer"):
            hub.admit(lambda: None, 20)


def test_a_worker_that_never_comes():
    with open_hub(2) as hub:
        invitation = hub.launch(2)
        with Link(invitation, 0):
            assert hub.joined() == {0}
            with pytest.raises(
                WorkerLost, match=f"never connected to {invitation.address}"
            ) as lost:
                hub.admit(lambda: None, 0.1)
    assert lost.value.rank == 1


def test_a_driver_that_has_gone_is_named():
    with open_hub(1) as hub, socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        invitation = dataclasses.replace(hub.launch(1), port=deaf.getsockname()[1], timeout=0.2)
        with pytest.raises(DriverLost, match=f"{invitation.address}.*refused"):
            Link(invitation, 0)
        deaf.listen()
        with pytest.raises(DriverLost, match=f"{invitation.address}.*silent"):
            Link(invitation, 0)


@on("tls", "tree")
def test_the_slow_are_not_taken_for_dead(options):
    size = 3_000_000  # more than the sockets hold, so that senders wait too

    def worker(invitation, rank):
        pause = 1.3 * TIMEOUT if rank == 0 else 0
        with Link(invitation, rank) as link:
            time.sleep(pause)
            while link.receive():
                time.sleep(pause)
                pause = 0
                link.begin(1.0)
                link.gate(size, size)
                link.gradient[:] = link.weights + rank
                link.add(Total(np.ones(1), {}, (0, 0)))

    with (
        open_hub(3, dense_buffers(size), timeout=TIMEOUT, **options) as hub,
        launched(hub, 3, dict.fromkeys(range(3), worker)),
    ):
        hub.weights[:] = np.arange(size)
        step(hub)
        assert (hub.gradient == 3 * hub.weights + 3).all()
        time.sleep(1.3 * TIMEOUT)
        assert step(hub).tally == 3


def test_ctrl_c_interrupts_a_round():
    def interrupt(link):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        link.receive()

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with (
            open_hub(1) as hub,
            launched(hub, 1, {0: at_second_request(interrupt)}) as (_, futures),
        ):
            step(hub)
            with pytest.raises(KeyboardInterrupt):
                step(hub)
    finally:
        signal.signal(signal.SIGINT, handler)
    assert isinstance(futures[0].exception(), DriverLost)


@pytest.mark.parametrize(
    ("number", "cause"), [(signal.SIGKILL, "closed"), (signal.SIGSTOP, "silent")]
)
def test_a_killed_or_frozen_process(number, cause):
    with open_hub(1, timeout=TIMEOUT, shared_memory=True) as hub:
        process = multiprocessing.get_context("spawn").Process(
            target=serve, args=(hub.launch(1), 0)
        )
        process.start()
        try:
            hub.admit(lambda: None, 60)
            check_step(hub)
            assert hub.traffic()[0] < 1000  # the weights were shared
            os.kill(process.pid, number)
            with pytest.raises(WorkerLost, match=cause):
                step(hub)
        finally:
            process.kill()
            process.join()


def test_a_worker_leaves_a_silent_driver(monkeypatch):
    with open_hub(1, timeout=20) as hub:
        invitation = dataclasses.replace(hub.launch(1), timeout=TIMEOUT)
        with Link(invitation, 0) as link:
            hub.admit(lambda: None, 20)
            monkeypatch.setattr(hub._rendezvous._controls[0], "send", lambda data: None)
            with pytest.raises(DriverLost, match=f"{invitation.address}.*silent"):
                link.receive()


@pytest.mark.parametrize(
    ("where", "blamed"),
    [("to the driver", 1), ("from the driver", 1), ("to a junction", 0), ("from a junction", 1)],
)
def test_data_that_is_cut_off_while_the_heart_beats(where, blamed):
    links = {}

    def watched(invitation, rank):
        with Link(invitation, rank) as links[rank]:
            while request := links[rank].receive():
                answer(links[rank], request)

    with (
        open_hub(3, timeout=TIMEOUT, aggregation="sharded") as hub,
        launched(hub, 3, {0: watched, 1: watched}),
    ):
        step(hub)
        streams = {
            "to the driver": links[1]._feed,
            "from the driver": hub._fed[0],
            "to a junction": links[0]._feed,
            "from a junction": links[1]._fed[0],
        }
        cut(streams[where])
        with pytest.raises(WorkerLost, match="cut off") as lost:
            step(hub)
    # The driver also waits for the junction, but that has promised it nothing.
    assert lost.value.rank == blamed


@on("tcp", "shared", "tree")
def test_duplicates_and_survivors_are_refused(options):
    with open_hub(2, **options) as hub:
        earlier = hub.launch(2)
        with Link(earlier, 0) as survivor, launched(hub, 2) as (invitation, _):
            with pytest.raises(RankTaken, match="rank 1 is taken"):
                Link(invitation, 1)
            with pytest.raises(DriverLost, match="launch is over") as late:
                Link(earlier, 1)
            assert not isinstance(late.value, RankTaken)  # which a task would wait out
            survivor.gradient[:] = 1e9
            survivor.fail("RuntimeError", "too late")
            with pytest.raises(DriverLost):
                survivor.receive()
            check_step(hub)


def test_a_second_reply_does_not_count_for_the_next_round():
    def stutter(invitation, rank):
        with Link(invitation, rank) as link:
            answer(link, link.receive())
            link._feed.put(pack(Kind.SUM, link._stamp))
            link.receive()
            link.receive()

    with open_hub(1, shared_memory=True) as hub, launched(hub, 1, {0: stutter}):
        step(hub)
        with pytest.raises(WorkerLost, match=r"bad frame.*round=2.*round=1"):
            step(hub)


def test_what_check_raises_ends_the_wait_unchanged():
    error = TimeoutError("the job died")  # the kind that a socket raises too
    waiting = threading.Event()

    def check():
        if waiting.is_set():
            raise error

    def mute(link):
        waiting.set()
        link.receive()

    with open_hub(1) as hub, launched(hub, 1, {0: at_second_request(mute)}, check) as (_, futures):
        step(hub)
        with pytest.raises(TimeoutError) as raised:
            step(hub)
        with pytest.raises(RuntimeError, match="never interrupted"):
            hub.gather(Message({}), weights=False)
    assert raised.value is error
    assert raised.value.__context__ is None
    assert isinstance(futures[0].exception(), DriverLost)


@on("shared", "tree-tls", "tree-shared")
def test_no_thread_or_file_is_left(options):
    def held():
        gc.collect()
        return len(os.listdir("/dev/fd"))

    before = held()
    with open_hub(3, **options) as hub:
        for _ in range(3):
            with launched(hub, 3):
                step(hub)
    del hub
    for thread in threading.enumerate():
        if thread.name.startswith("sparkdl-"):
            thread.join(20)
            assert not thread.is_alive()
    assert held() <= before


def test_ports_are_tried_in_order():
    with open_hub(1) as first:
        taken = first.launch(1).port
        with pytest.raises(ValueError, match=f"port: expected a free port.*{taken}"):
            open_hub(1, ports=[taken])
        with open_hub(1, ports=[taken, 0]) as second:
            assert second.launch(1).port != taken
