"""A small run that has every kind of state: dropout, batch norm, Adam and a schedule."""

import numpy as np
import pytest

import sparkdl
from sparkdl import nn, optim

ROWS, BATCH, EPOCHS = 96, 20, 4
PER_EPOCH = 5


class Halt(Exception):
    pass


def model(width=8):
    layers = nn.Linear(6, width), nn.BatchNorm1d(width), nn.ReLU(), nn.Dropout(0.3)
    return sparkdl.Model(nn.Sequential(*layers, nn.Linear(width, 3)), input_shape=(6,))


def arrays(seed=0, rows=ROWS):
    features = np.random.default_rng(seed).standard_normal((rows, 6)).astype(np.float32)
    return features, features[:, :3].argmax(axis=1)


def train(trained=None, data=None, **changes):
    """Returns the model and its history."""
    trained = trained or model()
    arguments = {
        "optimizer": optim.Adam(optim.StepLR(0.05, 6, 0.5)),
        "batch_size": BATCH,
        "epochs": EPOCHS,
        "progress": False,
    }
    return trained, sparkdl.fit(trained, arrays() if data is None else data, **arguments | changes)


def at_step(step, action):
    def on_step(record):
        if record.step == step:
            action()

    return on_step


def halt():
    raise Halt


def train_until(step, **changes):
    with pytest.raises(Halt):
        train(on_step=at_step(step, halt), **changes)


def outcome(trained, history):
    """All of a run that does not depend on the clock."""

    def figures(record):
        return {k: v for k, v in record.items() if not k.endswith(("seconds", "worker"))}

    weights = {name: array.tobytes() for name, array in trained.state_dict().items()}
    return weights, [figures(record) for record in (*history.steps, *history.epochs)]


def saved_steps(folder):
    return sorted(int(path.name.split("-")[1]) for path in folder.glob("step-*.json"))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}
