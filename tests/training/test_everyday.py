"""One source, with our imports and with PyTorch's, trains alike: ours through Spark."""

import inspect
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from sparkdl import Model, optim
from tests.training import everyday
from tests.training.rows import assert_weights, fit, frame

PYTORCH_HEAD = """
import math

import torch
import torch.nn.functional as F
from torch import nn


def parameter(*shape):
    return nn.Parameter(torch.randn(shape) * 0.1)
"""

ROWS, RANDOM = 24, np.random.default_rng(0)
WORDS = RANDOM.integers(1, 20, (ROWS, 7)) * (np.arange(7) <= RANDOM.integers(7, size=(ROWS, 1)))
FIELDS, NUMBERS = RANDOM.integers(5, size=(ROWS, 3)), RANDOM.normal(size=(ROWS, 6))
SERIES = 3 + np.sin(RANDOM.uniform(0, 6, (ROWS, 1)) + np.arange(9))
IMAGES = RANDOM.normal(size=(ROWS, 3, 12, 10))
CLASSES, CLICKS = RANDOM.integers(3, size=ROWS), RANDOM.integers(2, size=ROWS)

PROBLEMS = {
    "RotaryEncoder": ("smoothed_cross_entropy", [WORDS], CLASSES),
    "DeepFM": ("log_loss_of_logits", [FIELDS], CLICKS),
    "DCNv2": ("log_loss", [FIELDS, NUMBERS], CLICKS),
    "NBeats": ("smape", [SERIES[:, :6]], SERIES[:, 6:]),
    "ConvNeXt": ("smoothed_cross_entropy", [IMAGES], CLASSES),
    "QuantileRegressor": ("pinball", [NUMBERS], NUMBERS[:, 0] + RANDOM.normal(size=ROWS)),
    "classifier": ("focal", [NUMBERS], CLASSES),
}


@pytest.fixture
def theirs():
    """`everyday` with PyTorch's imports, in float64."""
    _, found, body = inspect.getsource(everyday).partition(inspect.getsource(everyday.parameter))
    assert found
    exec(PYTORCH_HEAD + body, names := {})
    torch.manual_seed(0)
    torch.set_default_dtype(torch.float64)
    yield SimpleNamespace(**names)
    torch.set_default_dtype(torch.float32)


def train_in_pytorch(peer, loss, optimizer, inputs, label, steps):
    found = []
    for _ in range(steps):
        optimizer.zero_grad()
        value = loss(peer(*map(torch.tensor, inputs)), torch.tensor(label)).mean()
        value.backward()
        optimizer.step()
        found.append(value.item())
    return np.array(found)


def train_in_spark(spark, model, loss, optimizer, inputs, label, steps):
    columns = {f"input{i}": x for i, x in enumerate(inputs)}
    data = frame(spark, **columns, label=label)
    arguments = {"features": list(columns), "batch_size": len(label), "epochs": steps, "workers": 2}
    history = fit(model, data, loss=loss, optimizer=optimizer, **arguments)
    return np.array([step.loss for step in history.steps])


@pytest.mark.parametrize(
    ("dtype", "within"), [("float64", 1e-10), pytest.param("float32", 2e-5, marks=pytest.mark.full)]
)
@pytest.mark.parametrize("name", PROBLEMS)
def test_ten_steps_equal_pytorchs(spark, theirs, name, dtype, within):
    loss, inputs, label = PROBLEMS[name]
    peer = getattr(theirs, name)()
    model = Model(getattr(everyday, name)(), [x.shape[1:] for x in inputs], dtype=dtype)
    model.load_state_dict(peer.state_dict())

    sgd = torch.optim.SGD(peer.parameters(), lr=0.05, momentum=0.9)
    expected = train_in_pytorch(peer, getattr(theirs, loss), sgd, inputs, label, 10)
    sgd = optim.SGD(lr=0.05, momentum=0.9)
    found = train_in_spark(spark, model, getattr(everyday, loss), sgd, inputs, label, 10)

    assert expected[-1] < expected[0]
    np.testing.assert_allclose(found, expected, rtol=0, atol=within)
    assert_weights(model, peer, within)


def test_a_vae_trains_to_pytorchs_loss(spark, theirs):
    """The noise differs, so the losses agree only on average."""
    random = np.random.default_rng(0)
    x = (random.normal(size=(256, 2)) @ random.normal(size=(2, 16)) > 0).astype(float)
    peer, model = theirs.VAE(), Model(everyday.VAE(), (16,))
    model.load_state_dict(peer.state_dict())

    adam = torch.optim.Adam(peer.parameters(), lr=0.01)
    expected = train_in_pytorch(peer, theirs.negative_elbo, adam, [x], x, 300)
    found = train_in_spark(spark, model, everyday.negative_elbo, optim.Adam(0.01), [x], x, 300)

    assert expected[-100:].mean() < 0.6 * expected[0]
    assert found[-100:].mean() == pytest.approx(expected[-100:].mean(), rel=0.02)
