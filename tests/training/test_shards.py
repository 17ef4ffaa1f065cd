"""With `shards`, nothing about the workers changes a bit."""

import numpy as np
import pytest

import sparkdl
from sparkdl import nn, optim
from sparkdl.exchange import Hub
from sparkdl.optim.slices import SlicedUpdate
from sparkdl.training.workers import local
from tests.checkpoints.run import Halt, at_step, halt, outcome
from tests.recovery import faults
from tests.training.rows import assert_weights, classified, fit, frame, small_model

RANDOM = np.random.default_rng(0)
IDS, LABELS = RANDOM.integers(0, 50, (150, 4)), RANDOM.integers(0, 3, 150)
TCP = sparkdl.Cluster(shared_memory=False)


def network():
    """It has every kind of state, and its gradient has several slices."""
    table = nn.Embedding(50, 64, sparse=True), nn.Flatten()
    hidden = nn.Linear(256, 300), nn.BatchNorm1d(300), nn.ReLU(), nn.Dropout(0.2)
    return sparkdl.Model(nn.Sequential(*table, *hidden, nn.Linear(300, 3)), (4,))


def train(data, **changes):
    model = network()
    settings = {"optimizer": optim.Adam(0.01), "batch_size": 48, "epochs": 2, "shards": 12}
    history = fit(model, data, validation=data, **settings | changes)
    return outcome(model, history), history.recoveries


@pytest.fixture(scope="module")
def data(spark):
    return frame(spark, features=IDS, label=LABELS)


@pytest.fixture(scope="module")
def on_one_worker(data):
    return train(data, workers=1)


@pytest.mark.parametrize(
    "placement",
    [
        {"workers": 2, "cluster": TCP},
        {"workers": 3},
        {"workers": 3, "cluster": TCP, "aggregation": "sharded"},
    ],
)
def test_any_workers_and_transport_give_the_same_bits(data, on_one_worker, placement):
    assert train(data, **placement) == on_one_worker


def test_a_run_is_resumed_on_other_workers(data, on_one_worker, tmp_path):
    with pytest.raises(Halt):
        train(data, workers=3, checkpoint_dir=tmp_path, on_step=at_step(3, halt), cluster=TCP)
    with pytest.raises(ValueError, match="its number of shards is 12, and this fit's is 6"):
        train(data, shards=6, checkpoint_dir=tmp_path)
    assert train(data, workers=2, shards=None, checkpoint_dir=tmp_path) == on_one_worker


def test_a_worker_that_is_lost_after_some_slices_were_updated_changes_no_bit(
    data, on_one_worker, monkeypatch
):
    advance, calls = SlicedUpdate.advance, iter(range(10**6))

    def advance_and_fail(update, index):
        advance(update, index)
        if next(calls) == 7:
            faults.kill_worker()
            raise sparkdl.exchange.WorkerLost("a worker was killed")

    monkeypatch.setattr(SlicedUpdate, "advance", advance_and_fail)
    result, (recovery,) = train(data, workers=3, cluster=TCP, aggregation="sharded")
    assert result == on_one_worker[0]
    assert (recovery.step, recovery.exact) == (3, True)


def test_with_clip_norm_forward_overlaps_the_weights_and_changes_no_bit(data):
    settings = {"workers": 3, "clip_norm": 0.1}
    assert train(data, cluster=TCP, aggregation="sharded", **settings) == train(data, **settings)


def test_a_step_that_diverges_in_slices_leaves_the_weights(data):
    model = network()
    before = model.state_dict()
    with pytest.raises(FloatingPointError, match="diverged at step 1"):
        fit(model, data, optimizer=optim.SGD(1e300), workers=2, cluster=TCP)
    np.testing.assert_equal(model.state_dict(), before)


def test_compression_halves_the_bytes_repeats_and_warns_of_other_workers(
    data, on_one_worker, monkeypatch, tmp_path
):
    moved, finish = [], Hub.finish
    monkeypatch.setattr(Hub, "finish", lambda hub: (moved.append(hub.traffic()[0]), finish(hub)))
    settings = {"cluster": sparkdl.Cluster(compression="bf16"), "checkpoint_dir": tmp_path}
    result, _ = train(data, workers=2, **settings)
    weights = 256 * 300 * 4
    assert (
        weights / 2 < moved[-1] / 2 / 11 < weights * 0.6
    )  # to two workers, in 8 steps and 3 more rounds
    assert train(data, workers=2, cluster=settings["cluster"])[0] == result != on_one_worker[0]
    assert result[1][-1]["loss"] == pytest.approx(on_one_worker[0][1][-1]["loss"], rel=0.05)
    with pytest.warns(UserWarning, match="compression on other workers"):
        train(data, workers=3, epochs=3, **settings)


def test_in_process_threads_change_no_bit(monkeypatch):
    def on(threads):
        monkeypatch.setattr(local, "usable_cores", lambda: threads)
        return train((IDS, LABELS))

    assert on(1) == on(3)


@pytest.mark.parametrize("shards", [2, 7, 200])
def test_in_process_shards_accumulate_the_gradient_of_the_whole_batch(shards):
    (x, y), models = classified(), [small_model(), small_model()]
    settings = {"batch_size": len(x), "epochs": 3, "validation": (x, y)}
    found = [fit(a, (x, y), shards=b, **settings) for a, b in zip(models, (1, shards), strict=True)]
    assert_weights(*models, 1e-13)
    assert found[0].epochs[-1].val_loss == pytest.approx(found[1].epochs[-1].val_loss, abs=1e-13)


def test_in_process_each_shard_gets_a_mix_of_rows_that_repeat_in_a_cycle():
    x = np.arange(300.0)[:, None] % 3
    model = sparkdl.Model(nn.Sequential(nn.BatchNorm1d(1), nn.Linear(1, 1)), (1,))
    history = fit(model, (x, x), loss="mse", optimizer=optim.SGD(0.2), epochs=30, shards=3)
    assert history.epochs[-1].loss < 0.05  # a shard of equal rows would be normalised to zeros


@pytest.mark.parametrize(
    ("make", "complaint"),
    [
        (lambda: {"shards": 0}, "shards: expected"),
        (lambda: {"shards": 5000}, "shards: expected.*4096"),
        (lambda: {"shards": 2, "workers": 3}, "workers: expected at most one for each of the 2"),
        (lambda: {"shards": 2, "cluster": sparkdl.Cluster(min_workers=3)}, "min_workers: expected"),
        (lambda: {"workers": 3, "cluster": sparkdl.Cluster(max_workers=2)}, "workers: expected"),
        (lambda: sparkdl.Cluster(min_workers=3, max_workers=2), "max_workers: expected"),
        (lambda: sparkdl.Cluster(compression="fp16"), "compression: expected"),
    ],
)
def test_settings_that_cannot_hold_are_refused(make, complaint):
    with pytest.raises(ValueError, match=complaint):
        fit(small_model(), classified(), **make())
