"""What arrives where, on every transport."""

import dataclasses
import pickle

import numpy as np
import pytest

from sparkdl.exchange import Buffers, Link, Message, Segment, memory
from tests.exchange.workers import BUFFERS, TRANSPORTS, assert_sum, launched, open_hub, serve, step

every_transport = pytest.mark.parametrize("options", TRANSPORTS.values(), ids=TRANSPORTS)


@every_transport
@pytest.mark.parametrize(("workers", "dtype"), [(1, "float32"), (2, "float64"), (4, "float32")])
def test_the_sum_has_the_bits_of_rank_order(options, workers, dtype):
    buffers = dataclasses.replace(BUFFERS, dtype=dtype)
    with open_hub(workers, buffers, **options) as hub, launched(hub) as (_, futures):
        for seed, idle in enumerate([[], [0], [1, 2], [3], [0, 1, 2, 3], []]):
            replies = step(hub, seed, idle=idle)
            assert [reply.note["rank"] for reply in replies] == list(range(workers))
            assert_sum(hub, [rank for rank in range(workers) if rank not in idle], seed, buffers)
    assert [future.result() for future in futures] == [None] * workers


def test_shared_and_remote_workers_mix():
    def remote(invitation, rank):
        elsewhere = invitation.shared_weights._replace(name="sparkdl-of-another-machine")
        serve(dataclasses.replace(invitation, shared_weights=elsewhere), rank)

    with open_hub(4, shared_memory=True) as hub, launched(hub, {1: remote, 3: remote}):
        for seed, idle in enumerate([[], [0], [1], [0, 1]]):
            hub.weights[:100] = seed
            replies = step(hub, seed, idle=idle)
            assert_sum(hub, [rank for rank in range(4) if rank not in idle], seed)
            assert all(np.array_equal(each.arrays["weights"], hub.weights) for each in replies)
            if seed == 0:
                assert hub.bytes_sent // hub.weights.nbytes == 2


def test_memory_that_only_the_worker_can_map_is_not_used(monkeypatch):
    attach = memory.attach
    monkeypatch.setattr(
        memory,
        "attach",
        lambda at, size, dtype: attach(at, size, dtype) if size == 80_000 else None,
    )
    with open_hub(2, shared_memory=True) as hub, launched(hub):
        step(hub)
        assert_sum(hub, [0, 1], 0)
        assert hub.bytes_sent > 2 * hub.weights.nbytes


@every_transport
def test_workers_see_the_weights_of_each_round(options):
    random = np.random.default_rng(0)
    with open_hub(3, **options) as hub:
        for _launch in range(2):
            hub.weights[:] = random.normal(size=BUFFERS.size)
            with launched(hub):
                for seed in range(5):
                    # Rows that were summed wait for the next weights, over any number of rounds.
                    sends = seed != 2
                    replies = hub.round(Message({"seed": seed}), weights=sends, summing=True)
                    for reply in replies if sends else ():
                        np.testing.assert_array_equal(reply.arrays["weights"], hub.weights)
                    for start, stop in BUFFERS.dense_weights(BUFFERS.tables.values()):
                        hub.weights[start:stop] += 1
                    for index, table in BUFFERS.tables.items():
                        matrix = hub.weights[table.offset : table.stop].reshape(-1, table.row_width)
                        matrix[hub.rows[index][0]] += 1


@pytest.mark.parametrize(("aggregation", "copies"), [("direct", 3), ("sharded", 1)])
def test_only_what_changed_travels(aggregation, copies):
    buffers = Buffers("float32", 70_000, (Segment(0, 10_000), Segment(10_000, 40_000, 2)), 50_000)
    with open_hub(3, buffers, aggregation=aggregation) as hub, launched(hub):

        def sent():
            before = hub.bytes_sent
            step(hub)
            return round((hub.bytes_sent - before) / copies / 4, -3)

        assert [sent(), sent()] == [70_000, 10_000]


@pytest.mark.parametrize("aggregation", ["direct", "sharded"])
def test_a_table_that_is_updated_whole_is_sent_whole_unless_rows_are_chosen(aggregation):
    buffers = Buffers("float32", 12, (Segment(0, 2), Segment(2, 10, 2, updated_whole=True)), 12)

    def show(invitation, rank):
        with Link(invitation, rank) as link:
            while link.receive():
                link.reply(Message({}, {"weights": link.weights}))

    with open_hub(2, buffers, aggregation=aggregation) as hub, launched(hub, {0: show, 1: show}):

        def seen(value, rows=None):
            hub.weights[:] = value
            if rows:
                hub.send_only({1: np.array(rows)})
            return step(hub)[1].arrays["weights"][::2].tolist()

        assert seen(1, [0]) == [1] * 6  # a new worker has nothing yet
        assert seen(2, [3, 0, 3, -1, 5]) == [2, 2, 1, 1, 2, 1]
        assert seen(3) == [3] * 6


@every_transport
def test_a_round_that_does_not_sum_leaves_the_sum(options):
    with open_hub(2, **options) as hub, launched(hub):
        step(hub, 1)
        hub.round(Message({"seed": 2}), weights=True, summing=False)
        assert_sum(hub, [0, 1], 1)


@every_transport
def test_a_model_without_weights(options):
    with open_hub(2, Buffers("float32", 0, (), 0), **options) as hub, launched(hub):
        assert [reply.arrays["weights"].shape for reply in step(hub)] == [(0,), (0,)]


@pytest.mark.parametrize("shared_memory", [False, True])
def test_the_arrays_are_aligned_and_outlive_the_channel(shared_memory):
    with open_hub(1, shared_memory=shared_memory) as hub, Link(hub.launch(), 0) as link:
        hub.weights[:] = 3
        assert link.weights.flags.writeable != shared_memory
    for array in (hub.weights, hub.gradient, link.weights, link.gradient):
        assert array.ctypes.data % 64 == 0
    assert hub.weights.sum() == 3 * BUFFERS.size
    assert link.weights.sum() == 3 * BUFFERS.size * shared_memory


def test_an_invitation_pickles_and_hides_its_secrets():
    with open_hub(1, tls=True, shared_memory=True) as hub:
        invitation = hub.launch()
    assert pickle.loads(pickle.dumps(invitation)) == invitation
    assert invitation.credentials.secret.decode() not in repr(invitation)
    assert "KEY" not in repr(invitation)


@pytest.mark.parametrize(
    ("workers", "size", "options", "chosen"),
    [
        (32, 10**7, {}, "sharded"),
        (64, 10**5, {}, "sharded"),
        (4, 10**5, {}, "direct"),
        (2, 10**7, {}, "direct"),
        (32, 10**4, {}, "direct"),
        (32, 10**7, {"host": "localhost"}, "direct"),
    ],
)
def test_auto_shards_large_models_on_many_machines(workers, size, options, chosen):
    buffers = Buffers("float32", size, (Segment(0, size),), size)
    options = {"host": "driver.invalid", "aggregation": "auto"} | options  # nobody calls the host
    with open_hub(workers, buffers, **options) as hub:
        assert hub.aggregation == chosen


@pytest.mark.parametrize(
    "segments", [(Segment(0, 6), Segment(5, 2)), (Segment(4, 5),), (Segment(0, 7, row_width=2),)]
)
def test_a_wrong_layout_is_refused(segments):
    with pytest.raises(ValueError, match=r"segments\[\d\]: expected"):
        Buffers("float32", 10, segments, changing=8)


@pytest.mark.parametrize(
    "rows",
    [
        {0: (np.array([1]), np.ones((1, 4)))},
        {2: (np.array([2, 1]), np.ones((2, 4)))},
        {2: (np.array([1, 1]), np.ones((2, 4)))},
        {2: (np.array([-1]), np.ones((1, 4)))},
        {2: (np.array([1000]), np.ones((1, 4)))},
        {2: (np.array([1]), np.ones((1, 3)))},
    ],
)
def test_wrong_rows_are_refused(rows):
    with open_hub(1) as hub, Link(hub.launch(), 0) as link:  # noqa: SIM117
        with pytest.raises(ValueError, match=r"rows.*expected"):
            link.reply(Message({}), gradient=True, rows=rows)
