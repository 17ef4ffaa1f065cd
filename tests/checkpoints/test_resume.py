import multiprocessing
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import safetensors.numpy

import sparkdl
from sparkdl import nn, optim
from sparkdl.optim.update import Updater
from sparkdl.training.checkpoints import journal, manager
from tests.checkpoints.run import (
    EPOCHS,
    PER_EPOCH,
    Halt,
    arrays,
    at_step,
    contents,
    halt,
    model,
    outcome,
    saved_steps,
    train,
    train_until,
)

STEPS = PER_EPOCH * EPOCHS


def watchful():
    """Validation on wrong labels, so that the rate falls and an early epoch is the best."""
    features, labels = arrays(1, 30)
    return {
        "validation": (features, (labels + 1) % 3),
        "optimizer": optim.Adam(optim.ReduceLROnPlateau(0.05, patience=1, factor=0.5)),
        "early_stopping": sparkdl.EarlyStopping(patience=4),
        "metrics": ["accuracy", "confusion_matrix"],
        "epochs": 8,
    }


@pytest.mark.parametrize("settings", [{}, watchful()], ids=["plain", "watchful"])
def test_a_run_stopped_after_every_step_equals_an_unbroken_one(tmp_path, settings):
    expected, steps, epochs = train(**settings), [], []

    def stop(record):
        steps.append(record.step)
        raise Halt

    settings = settings | {"checkpoint_dir": tmp_path, "on_step": stop, "on_epoch": epochs.append}
    for _ in expected[1].steps:
        with pytest.raises(Halt):
            train(**settings)
    assert outcome(*train(**settings)) == outcome(*expected)
    assert steps == [record.step for record in expected[1].steps]
    assert [record.epoch for record in epochs] == [record.epoch for record in expected[1].epochs]


def test_sparse_frozen_and_measured_arrays_are_resumed(tmp_path):
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.table, self.scale = nn.Embedding(40, 4, sparse=True), nn.Standardize()
            self.fixed, self.head = nn.Linear(6, 4).freeze(), nn.Linear(4, 3)

        def forward(self, ids, values):
            return self.head(self.table(ids) + self.fixed(self.scale(values)))

    def fresh(seed):
        model = sparkdl.Model(Net(), input_shape=[(), (6,)], seed=seed)
        model.load_state_dict({"fixed.weight": np.eye(4, 6), "fixed.bias": np.ones(4)}, False)
        return model

    features, labels = arrays()
    data = ([np.arange(len(labels)) % 40, features], labels)
    train_until(7, trained=fresh(0), data=data, checkpoint_dir=tmp_path)
    resumed = train(fresh(1), data, checkpoint_dir=tmp_path)
    assert outcome(*resumed) == outcome(*train(fresh(0), data))


def test_a_finished_run_returns_its_result_and_writes_nothing(tmp_path):
    first = train(checkpoint_dir=tmp_path, **watchful())
    before = contents(tmp_path)
    again = train(checkpoint_dir=tmp_path, on_step=pytest.fail, on_epoch=pytest.fail, **watchful())
    assert outcome(*again) == outcome(*first)
    assert again[1].steps == first[1].steps
    assert contents(tmp_path) == before


def test_more_epochs_go_on_from_the_last_weights_and_not_the_best(tmp_path):
    trained, history = train(checkpoint_dir=tmp_path, **watchful() | {"epochs": 3})
    assert min(history.epochs, key=lambda record: record.val_loss).epoch < 3
    extended = train(trained, checkpoint_dir=tmp_path, **watchful())
    assert outcome(*extended) == outcome(*train(**watchful()))


@pytest.mark.parametrize(
    "change",
    [("VERSION", "99"), ("cpu", SimpleNamespace(instruction_set=lambda: "another"))],
    ids=["version", "driver"],
)
def test_other_arithmetic_goes_on_with_a_warning(tmp_path, monkeypatch, change):
    train_until(7, checkpoint_dir=tmp_path)
    monkeypatch.setattr(manager, *change)
    with pytest.warns(UserWarning, match="last bits may differ"):
        assert len(train(checkpoint_dir=tmp_path)[1].steps) == STEPS


@pytest.mark.filterwarnings("error")
def test_another_thread_count_gives_the_same_bits_and_no_warning(tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    train_until(7, checkpoint_dir=tmp_path)
    unbroken = outcome(*train())
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    assert outcome(*train(checkpoint_dir=tmp_path)) == unbroken


def test_more_epochs_warn_when_they_stretch_the_schedule(tmp_path):
    settings = {"optimizer": optim.SGD(optim.CosineAnnealingLR(0.1)), "checkpoint_dir": tmp_path}
    train(epochs=2, **settings)
    with pytest.warns(UserWarning, match="spans 2 epochs"):
        assert len(train(**settings)[1].steps) == STEPS


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"trained": model(9)}, "its network is"),
        ({"data": arrays(1)}, "its training data is 96 rows"),
        ({"validation": arrays(1)}, "its validation data is None"),
        ({"batch_size": 24}, "its batch_size is 20, and this fit's is 24"),
        ({"optimizer": optim.SGD(0.1)}, "its optimizer is"),
        ({"seed": 1}, "its seed is 0"),
        ({"loss": "nll"}, "its loss is"),
        ({"clip_norm": 1}, "its clip_norm is None"),
        ({"epochs": 1}, "epochs: expected at least the 2"),
    ],
)
def test_another_run_is_refused_and_changes_nothing(tmp_path, change, message):
    train_until(7, checkpoint_dir=tmp_path)
    change = {"trained": model()} | change
    files, weights = contents(tmp_path), change["trained"].state_dict()
    with pytest.raises(ValueError, match=message):
        train(checkpoint_dir=tmp_path, **change)
    assert contents(tmp_path) == files
    np.testing.assert_equal(change["trained"].state_dict(), weights)


def test_the_last_three_and_the_best_are_kept_and_load_into_a_model(tmp_path):
    trained, history = train(checkpoint_dir=tmp_path.as_uri(), **watchful())
    best = min(history.epochs, key=lambda record: record.val_loss).step
    assert saved_steps(tmp_path) == [best, *(record.step for record in history.epochs[-3:])]
    assert len(contents(tmp_path)) == 8
    loaded = model()
    loaded.load_state_dict(safetensors.numpy.load_file(min(tmp_path.glob("*tensors"))), False)
    np.testing.assert_equal(loaded.state_dict(), trained.state_dict())


def test_a_checkpoint_does_not_grow_with_the_history(tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "PAGE_BYTES", 2000)
    settings = {"checkpoint_dir": tmp_path, "epochs": 40}
    train_until(123, **settings)
    assert outcome(*train(**settings)) == outcome(*train(epochs=40))
    assert max(path.stat().st_size for path in tmp_path.glob("*.json")) < 4000

    min(tmp_path.glob("history-*")).write_text("{}")
    with pytest.warns(UserWarning, match="lost the beginning of its history"):
        assert outcome(*train(**settings))[0] == outcome(*train(epochs=40))[0]


@pytest.mark.filterwarnings("ignore:skipped the damaged")  # pruned while it was being read
@pytest.mark.parametrize("begun", [False, True])
def test_two_runs_at_once_leave_a_usable_folder(tmp_path, begun):
    settings = {"checkpoint_dir": tmp_path, "checkpoint_every": 1}
    if begun:
        train_until(2, **settings)
    with ThreadPoolExecutor(2) as pool:
        both = [pool.submit(train, **settings) for _ in range(2)]
    for result in (*(each.result() for each in both), train(on_step=pytest.fail, **settings)):
        assert outcome(*result) == outcome(*train())


def test_ctrl_c_in_mid_update_waits_for_the_step_to_be_whole(tmp_path, monkeypatch):
    apply, seen = Updater.apply, []

    def interrupted(self, step, *rest):
        applied = apply(self, step, *rest)
        if step == 7:
            signal.raise_signal(signal.SIGINT)
        return applied

    monkeypatch.setattr(Updater, "apply", interrupted)
    handlers = signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM)
    with pytest.raises(KeyboardInterrupt):
        train(checkpoint_dir=tmp_path, on_step=seen.append)
    monkeypatch.undo()
    assert (signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM)) == handlers
    assert saved_steps(tmp_path)[-1] == seen[-1].step == 7
    assert outcome(*train(checkpoint_dir=tmp_path)) == outcome(*train())


def test_a_step_that_diverged_is_not_saved(tmp_path):
    rate = optim.MultiStepLR(0.01, [7, 7], gamma=1e30)
    with pytest.raises(FloatingPointError, match="step 8"):
        train(optimizer=optim.Adam(rate), checkpoint_dir=tmp_path)
    assert saved_steps(tmp_path) == [5]


def test_an_exception_from_on_epoch_is_not_repeated(tmp_path):
    with pytest.raises(Halt):
        train(checkpoint_dir=tmp_path, checkpoint_every=100, on_epoch=at_step(10, halt))
    resumed = train(checkpoint_dir=tmp_path, on_epoch=at_step(10, halt))
    assert outcome(*resumed) == outcome(*train())


@pytest.mark.parametrize(("name", "saved"), [("SIGTERM", [7]), ("SIGKILL", [])])
def test_a_signalled_process_dies_of_that_signal_and_can_be_resumed(tmp_path, name, saved):
    code = (
        "import signal, sys; from tests.checkpoints.run import at_step, train;"
        "train(checkpoint_dir=sys.argv[1], checkpoint_every=100,"
        f"on_step=at_step(7, lambda: signal.raise_signal(signal.{name})))"
    )
    ended = subprocess.run([sys.executable, "-c", code, tmp_path], timeout=120)
    assert ended.returncode == -signal.Signals[name]
    assert saved_steps(tmp_path) == saved
    assert outcome(*train(checkpoint_dir=tmp_path)) == outcome(*train())


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_that_a_callback_forks_can_be_terminated(tmp_path):
    context = multiprocessing.get_context("fork")
    running = context.Event()
    child = context.Process(target=lambda: (running.set(), time.sleep(60)), daemon=True)
    train(checkpoint_dir=tmp_path, on_step=at_step(1, child.start))
    assert running.wait(60)
    child.terminate()
    child.join()
    assert child.exitcode == -signal.SIGTERM


def test_sigterm_reaches_the_programs_own_handler_after_the_checkpoint(tmp_path):
    seen = []
    earlier = signal.signal(signal.SIGTERM, lambda *_: seen.append(saved_steps(tmp_path)))
    try:
        terminate = at_step(7, lambda: signal.raise_signal(signal.SIGTERM))
        result = train(checkpoint_dir=tmp_path, on_step=terminate)
    finally:
        signal.signal(signal.SIGTERM, earlier)
    assert seen == [[5, 7]]
    assert outcome(*result) == outcome(*train())
