"""Five full-batch steps through Spark end where PyTorch's do."""

import numpy as np
import pytest
import torch

import sparkdl
from benchmarks.networks import build
from sparkdl import nn, optim
from tests.training.rows import assert_weights, fit, frame

ROWS, STEPS = 24, 5


@pytest.fixture(scope="module")
def images(spark):
    random = np.random.default_rng(0)
    x = random.random((ROWS, 1, 28, 28), np.float32).astype(np.float64)
    y = random.integers(0, 10, ROWS)
    return x, y, frame(spark, features=x, label=y)


def train_in_pytorch(peer, x, y, loss):
    optimizer, found = torch.optim.SGD(peer.parameters(), lr=0.01, momentum=0.9), []
    for _ in range(STEPS):
        optimizer.zero_grad()
        value = loss(peer(x), y)
        value.backward()
        optimizer.step()
        found.append(value.item())
    return found


@pytest.mark.parametrize(
    ("name", "workers", "dtype", "within"),
    [
        *((name, 2, "float32", 2e-5) for name in ("mlp", "lenet", "cnn", "autoencoder")),
        *((name, 2, "float64", 1e-10) for name in ("mlp", "lenet", "cnn", "autoencoder")),
        *((name, 1, "float64", 1e-8) for name in ("separable", "resnet20")),
    ],
)
def test_reference_network(images, name, workers, dtype, within):
    x, y, data = images
    torch.manual_seed(0)
    peer = build(name, torch.nn).to(getattr(torch, dtype))
    model = sparkdl.Model(build(name, nn), (1, 28, 28), dtype=dtype)
    model.load_state_dict(peer.state_dict())
    x = torch.tensor(x.astype(dtype))
    if name == "autoencoder":
        task = {"loss": "mse", "label": "features"}
        expected = train_in_pytorch(peer, x, x, torch.nn.MSELoss())
    else:
        task = {}
        expected = train_in_pytorch(peer, x, torch.tensor(y), torch.nn.CrossEntropyLoss())

    sgd = optim.SGD(lr=0.01, momentum=0.9)
    history = fit(
        model, data, optimizer=sgd, batch_size=ROWS, epochs=STEPS, workers=workers, **task
    )

    np.testing.assert_allclose([step.loss for step in history.steps], expected, rtol=0, atol=within)
    assert_weights(model, peer, within)
