"""One description goes down to the loop, and events come back to the caller's callbacks."""

import inspect
from dataclasses import FrozenInstanceError, replace

import numpy as np
import pytest

import sparkdl
from sparkdl import nn
from sparkdl.api import source_of
from sparkdl.training import driver
from sparkdl.training.callbacks.callback import Callback
from sparkdl.training.checkpoints.manager import CheckpointMismatch
from sparkdl.training.config import TrainConfig

ROWS = np.arange(16.0).reshape(8, 2) / 16, np.arange(8) % 2


class Events(Callback):
    def __init__(self):
        self.seen, self.lines = [], []

    def on_train_begin(self, train_state):
        self.seen.append(f"begin at {train_state.step} of {train_state.last_step}")

    def on_step(self, record):
        self.seen.append(f"step {record.step}")

    def on_epoch(self, record):
        self.seen.append(f"epoch {record.epoch}")

    def on_log(self, line):
        self.lines.append(line)

    def on_train_end(self, error):
        self.seen.append(f"end {error!r}")


def new_model():
    return sparkdl.Model(nn.Linear(2, 2), (2,))


def train(*callbacks, resume=True, **arguments):
    model, arguments = new_model(), {"batch_size": 4, "epochs": 1} | arguments
    config = replace(TrainConfig.of(model, False, progress=False, **arguments), resume=resume)
    driver.train(model, source_of(ROWS, None, config.columns), config, callbacks)


def test_the_description_is_frozen_and_has_the_defaults_of_fit():
    def defaults(function):
        parameters = inspect.signature(function).parameters.values()
        return {each.name: each.default for each in parameters if each.default is not each.empty}

    assert defaults(TrainConfig.of) | {"validation": None} == defaults(sparkdl.fit)
    with pytest.raises(FrozenInstanceError):
        TrainConfig.of(new_model(), False).epochs = 1


def test_a_resumed_fit_begins_at_its_checkpoint(tmp_path):
    train(first := Events(), checkpoint_dir=tmp_path)
    assert first.seen == ["begin at 0 of 2", "step 1", "step 2", "epoch 1", "end None"]
    train(second := Events(), checkpoint_dir=tmp_path, epochs=2)
    assert second.seen == ["begin at 2 of 4", "step 3", "step 4", "epoch 2", "end None"]
    assert second.lines[0] == "resuming after step 2"


def test_a_callback_that_raises_ends_the_fit_with_its_step_saved(tmp_path):
    class Failing(Callback):
        def on_step(self, record):
            raise KeyError(record.step)

    with pytest.raises(KeyError):
        train(events := Events(), Failing(), checkpoint_dir=tmp_path)
    assert events.seen == ["begin at 0 of 2", "step 1", "end KeyError(1)"]
    train(events := Events(), checkpoint_dir=tmp_path)
    assert events.seen[0] == "begin at 1 of 2"


def test_a_fit_inside_another_has_its_own_callbacks_and_checkpoints(tmp_path):
    def inner(record):
        sparkdl.fit(new_model(), ROWS, batch_size=4, epochs=1, checkpoint_dir=tmp_path)

    train(events := Events(), on_epoch=inner, resume=False)
    assert events.seen == ["begin at 0 of 2", "step 1", "step 2", "epoch 1", "end None"]
    assert sum(line.endswith("rows/s") for line in events.lines) == 1


def test_another_runs_checkpoint_is_refused_by_type_or_ignored_and_kept(tmp_path):
    train(checkpoint_dir=tmp_path)
    before = set(tmp_path.iterdir())
    with pytest.raises(CheckpointMismatch, match=r"^checkpoint_dir: .* seed is 0.*\. Repeat that"):
        train(checkpoint_dir=tmp_path, seed=1)
    train(events := Events(), checkpoint_dir=tmp_path, seed=1, resume=False)
    assert events.seen[0] == "begin at 0 of 2"
    assert before < set(tmp_path.iterdir())


@pytest.mark.parametrize("call", [sparkdl.fit, sparkdl.evaluate])
def test_the_warning_of_skipped_rows_points_at_the_callers_line(call):
    with pytest.warns(UserWarning, match="1 invalid") as caught:
        call(new_model(), (ROWS[0], np.array([0, 1] * 3 + [0, 9])), handle_invalid="skip")
    assert caught[0].filename == __file__
