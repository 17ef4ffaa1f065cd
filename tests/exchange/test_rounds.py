"""What arrives where, on every transport."""

import dataclasses
import pickle
import threading

import numpy as np
import pytest
import torch

from sparkdl.exchange import (
    Buffers,
    Link,
    Message,
    Table,
    Total,
    WorkerLost,
    compression,
    membership,
    memory,
)
from sparkdl.exchange.errors import Broken
from tests.exchange.workers import (
    BUFFERS,
    TRANSPORTS,
    answer,
    assert_sum,
    check_step,
    copy_of,
    dense_buffers,
    dense_of,
    draw,
    launched,
    open_hub,
    serve,
    step,
    weights_seen,
)

every_transport = pytest.mark.parametrize("options", TRANSPORTS.values(), ids=TRANSPORTS)
both_shapes = pytest.mark.parametrize("aggregation", ["direct", "sharded"])


def rounded(values):
    return torch.tensor(values).to(torch.bfloat16).float().numpy()


@every_transport
@pytest.mark.parametrize(("shards", "dtype"), [(1, "float32"), (5, "float64"), (12, "float32")])
def test_the_sum_has_the_bits_of_the_tree_on_any_number_of_workers(options, shards, dtype):
    buffers = dataclasses.replace(BUFFERS, dtype=dtype)
    with open_hub(shards, buffers, **options) as hub:
        for workers in sorted({1, 2, 3, 5, 7} & {*range(shards + 1)}):
            with launched(hub, workers) as (_, futures):
                for seed, idle in enumerate([[], [1, 2, 4, 5, 11], [0][: shards - 1]]):
                    assert_sum(hub, step(hub, seed, idle=idle), seed, idle, buffers)
                replies = hub.gather(Message({}), weights=False)
                assert [reply.note["shard"] for reply in replies] == list(range(shards))
            assert [future.result() for future in futures] == [None] * workers


@every_transport
def test_shards_are_dealt_again_between_rounds(options):
    with open_hub(9, **options) as hub, launched(hub, 4):
        for seed, stops in enumerate([(1, 2, 3, 9), (1, 7, 8, 9), (3, 5, 7, 9)]):
            runs = [range(*each) for each in zip((0, *stops), stops, strict=False)]
            hub.deal(runs)
            total = step(hub, seed)
            assert_sum(hub, total, seed)
            slowest = max(runs, key=lambda run: sum(run) + len(run))
            assert total[2:] == ((sum(slowest), len(slowest)), runs.index(slowest))


def test_shared_and_remote_workers_mix():
    def remote(invitation, rank):
        elsewhere = invitation.shared_weights._replace(name="sparkdl-of-another-machine")
        serve(dataclasses.replace(invitation, shared_weights=elsewhere), rank)

    with open_hub(4, shared_memory=True) as hub, launched(hub, 4, {1: remote, 3: remote}):
        for seed, idle in enumerate([[], [0], [1], [0, 1]]):
            hub.weights[:100] = seed
            assert_sum(hub, step(hub, seed, idle=idle), seed, idle)
            if seed == 0:
                assert hub.traffic()[0] // copy_of(hub.weights).nbytes == 2
            np.testing.assert_equal(weights_seen(hub), [hub.weights, copy_of(hub.weights)] * 2)


def test_memory_that_only_the_worker_can_map_is_not_used(monkeypatch):
    attach = memory.attach
    monkeypatch.setattr(
        memory,
        "attach",
        lambda at, size, dtype: attach(at, size, dtype) if size == 80_000 else None,
    )
    with open_hub(2, shared_memory=True) as hub, launched(hub, 2):
        check_step(hub)
        assert hub.traffic()[0] > 2 * copy_of(hub.weights).nbytes


@pytest.mark.parametrize("name", ["tcp", "tls", "tree", "tree-shared"])
def test_workers_see_the_weights_of_each_round(name):
    random = np.random.default_rng(0)
    with open_hub(5, **TRANSPORTS[name]) as hub:
        for _launch in range(2):
            hub.weights[:] = random.normal(size=BUFFERS.size)
            with launched(hub, 5):
                for _ in range(3):
                    np.testing.assert_equal(weights_seen(hub), [sent := copy_of(hub.weights)] * 5)
                    hub.weights[: BUFFERS.changing] += 1
                    np.testing.assert_equal(weights_seen(hub, weights=False), [sent] * 5)


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize(("aggregation", "copies"), [("direct", 6), ("sharded", 2)])
def test_only_what_changed_travels(aggregation, copies, compressed):
    table = {"table": Table((10_000, 50_000), 20_000, 2)}
    buffers = Buffers("float32", 70_000, 50_000, ((0, 10_000),), table, table)
    dense = 5000 if compressed else 10_000
    options = {"aggregation": aggregation, "compressed": compressed}
    with open_hub(6, buffers, **options) as hub, launched(hub, 6):

        def moved():
            before = hub.traffic()
            step(hub)
            return (np.subtract(hub.traffic(), before)[:2] / copies / 4).round(-3).tolist()

        assert [moved(), moved()] == [[20_000 + dense, dense], [dense, dense]]


@both_shapes
@pytest.mark.parametrize("compressed", [False, True])
def test_a_worker_fetches_rows_of_the_tables_that_it_does_not_hold(aggregation, compressed):
    wanted = {"fetched": np.array([0, 7, 999]), "frozen": np.array([499])}

    def fetching(invitation, rank):
        with Link(invitation, rank) as link:
            while link.receive():
                tables = BUFFERS.fetched
                rows = {x: np.empty((len(y), tables[x].width), "f") for x, y in wanted.items()}
                link.fetch([(name, wanted[name], out) for name, out in rows.items()])
                link.reply([Message({}, rows)])

    options = {"aggregation": aggregation, "compressed": compressed}
    with open_hub(4, **options) as hub, launched(hub, 4, dict.fromkeys(range(4), fetching)):
        for seed in range(2):
            hub.weights[:] = np.random.default_rng(seed).normal(size=BUFFERS.size)
            weights = rounded(hub.weights) if compressed else hub.weights
            expected = {x: BUFFERS.fetched[x].within(weights)[y] for x, y in wanted.items()}
            replies = hub.gather(Message({}), weights=True)
            np.testing.assert_equal([reply.arrays for reply in replies], [expected] * 4)


class Halving:
    """An early update whose next weights are half of the sum."""

    def __init__(self, hub, on_advance=lambda: None):
        self.hub, self.on_advance = hub, on_advance

    def begin(self, denominator):
        self.denominator = denominator

    def advance(self, index):
        self.hub.gradient[self.hub.slices[index]] *= 0.5
        self.on_advance()


@pytest.mark.parametrize("name", ["tcp", "tls", "tree", "tree-shared"])
def test_an_early_update_reaches_the_workers_in_the_same_round(name):
    with open_hub(7, **TRANSPORTS[name]) as hub, launched(hub, 5):
        for seed in range(2):
            total = step(hub, seed, update := Halving(hub))
            assert update.denominator == total.tally[0]
            assert not hub.weights.any()
            new, sent = np.zeros_like(hub.weights), hub.traffic()[0]
            for each in hub.slices:
                new[each] = hub.gradient[each]
            np.testing.assert_equal(weights_seen(hub), [copy_of(new)] * 7)
            assert hub.traffic()[0] - sent < 5000
            hub.gradient *= 2
            assert_sum(hub, total, seed)


@both_shapes
def test_a_slice_is_summed_and_updated_while_the_workers_still_compute(aggregation):
    buffers, advanced = dense_buffers(200_000), threading.Event()

    def worker(invitation, rank):
        with Link(invitation, rank) as link:
            while link.receive():
                link.begin(1.0)
                link.gate(200_000, 200_000)
                link.gradient[100_000:] = link.weights[100_000:]
                for _ in range(2000):
                    link.gate(200_000, 100_000)
                    if advanced.wait(0.01):
                        break
                link.gradient[:100_000] = link.weights[:100_000] * advanced.is_set()
                link.add(Total(np.ones(1), {}, (0, 0)))

    with (
        open_hub(4, buffers, aggregation=aggregation) as hub,
        launched(hub, 4, dict.fromkeys(range(4), worker)),
    ):
        hub.weights[:] = np.arange(200_000)
        step(hub, update=Halving(hub, advanced.set))
        np.testing.assert_array_equal(hub.gradient, 2 * hub.weights)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_compression_rounds_as_pytorch_does(dtype):
    bits = np.random.default_rng(0).integers(2**32, size=100_000, dtype=np.uint32)
    bits[:6] = 0x3F808000, 0x3F818000, 0x7F800000, 0x7F7FFFFF, 0x7FFFFFFF, 0x7F800001
    values, out = bits.view(np.float32), np.empty(len(bits), dtype)
    with np.errstate(invalid="ignore"):
        compression.decode(compression.encoded(values.astype(dtype), True), out)
    np.testing.assert_array_equal(out, rounded(values))


def test_compression_rounds_the_dense_weights_and_gradients_and_nothing_else():
    with open_hub(2, compressed=True, shared_memory=True) as hub, launched(hub, 2):
        hub.weights[:] = weights = np.random.default_rng(0).normal(size=BUFFERS.size).astype("f")
        total, drawn = step(hub), [draw(BUFFERS, shard, 0) for shard in range(2)]
        np.testing.assert_array_equal(dense_of(hub.gradient), sum(rounded(x) for x, _ in drawn))
        np.testing.assert_array_equal(total.tally, sum(x.tally for _, x in drawn))
        np.testing.assert_array_equal(hub.weights, weights)
        for start, stop in BUFFERS.dense:
            weights[start:stop] = rounded(weights[start:stop])
        np.testing.assert_equal(weights_seen(hub), [copy_of(weights)] * 2)


@every_transport
def test_a_round_that_does_not_sum_leaves_the_sum(options):
    with open_hub(2, **options) as hub, launched(hub, 2):
        total = step(hub, 1)
        weights_seen(hub)
        assert_sum(hub, total, 1)


@every_transport
def test_a_model_without_weights(options):
    with open_hub(3, Buffers("float32", 0, 0, ()), **options) as hub, launched(hub, 3):
        assert [each.shape for each in weights_seen(hub)] == [(0,)] * 3


def test_the_drivers_traffic_in_a_tree_does_not_grow_with_the_workers():
    def traffic(workers):
        buffers = dense_buffers(1000)
        with open_hub(workers, buffers, aggregation="sharded") as hub, launched(hub, workers):
            step(hub)
            return hub.traffic()

    assert traffic(4) == traffic(19)


def test_a_worker_that_is_late_to_read_its_rows_holds_up_no_join():
    others_wait = threading.Event()

    def late(invitation, rank):
        with Link(invitation, rank) as link:
            others_wait.wait(20)
            while request := link.receive():
                answer(link, request)

    with open_hub(4, aggregation="sharded") as hub, launched(hub, 4, {1: late}):
        others_wait.set()
        check_step(hub)


@pytest.mark.parametrize("shared_memory", [False, True])
def test_the_arrays_are_aligned_and_outlive_the_channel(shared_memory):
    with open_hub(1, shared_memory=shared_memory) as hub, Link(hub.launch(1), 0) as link:
        hub.weights[:] = 3
        assert link.weights.flags.writeable != shared_memory
    for array in (hub.weights, hub.gradient, link.weights, link.gradient):
        assert array.ctypes.data % 64 == 0
    assert hub.weights.sum() == 3 * BUFFERS.size
    assert link.weights.sum() == 3 * BUFFERS.size * shared_memory


def test_an_invitation_pickles_and_hides_its_secrets():
    with open_hub(1, tls=True, shared_memory=True) as hub:
        invitation = hub.launch(1)
    assert pickle.loads(pickle.dumps(invitation)) == invitation
    assert invitation.credentials.secret.decode() not in repr(invitation)
    assert "KEY" not in repr(invitation)


@pytest.mark.parametrize(
    ("workers", "size", "options", "tree"),
    [
        (32, 10**7, {}, True),
        (64, 10**5, {}, True),
        (4, 10**5, {}, False),
        (2, 10**7, {}, False),
        (32, 10**4, {}, False),
        (32, 10**7, {"host": "localhost"}, False),
    ],
)
def test_auto_takes_a_tree_for_large_models_on_many_machines(workers, size, options, tree):
    options = {"host": "driver.invalid", "aggregation": "auto"} | options  # nobody calls the host
    with open_hub(64, dense_buffers(size), **options) as hub:
        assert hub.launch(workers).tree == tree


def test_auto_gives_up_the_tree_if_workers_cannot_reach_each_other(monkeypatch):
    def driver_only(*place, dial=membership.dial):
        if place[4] is not None:
            raise Broken("refused", place[4])
        return dial(*place)

    monkeypatch.setattr(membership, "dial", driver_only)
    monkeypatch.setattr("sparkdl.exchange.hub._is_loopback", lambda host: False)
    monkeypatch.setattr("sparkdl.exchange.hub.tree_pays", lambda buffers, workers: True)
    with open_hub(4, aggregation="auto") as hub:
        with pytest.raises(WorkerLost, match="its neighbour"), launched(hub, 4):
            step(hub)
        with launched(hub, 4) as (invitation, _):
            assert not invitation.tree
            check_step(hub)


@pytest.mark.parametrize(
    ("dense", "table"),
    [(((0, 6), (5, 7)), None), (((4, 11),), None), (((0, 4),), (3, 9)), ((), (0, 5))],
)
def test_a_wrong_layout_is_refused(dense, table):
    with pytest.raises(ValueError, match=r"(spans|tables): expected"):
        Buffers("float32", 10, 8, dense, {"table": Table(table, 3, 2)} if table else {})
