"""Tiny fits in which one batch holds every row, so that their weights can be compared."""

import numpy as np

import sparkdl
from sparkdl import nn, optim


def linear(inputs, outputs=3):
    return sparkdl.Model(nn.Linear(inputs, outputs), (inputs,), dtype="float64")


def train(model, data, **arguments):
    defaults = {"optimizer": optim.SGD(lr=0.1), "batch_size": 1000, "epochs": 2, "progress": False}
    return sparkdl.fit(model, data, **defaults | arguments)


def assert_same_weights(actual, expected, rtol=1e-9):
    for name, array in expected.state_dict().items():
        np.testing.assert_allclose(actual.state_dict()[name], array, rtol, rtol / 100, err_msg=name)


def assert_trains_like(arrays, frame, **arguments):
    """The fit of `frame` equals that of NumPy's (x, y) in this process. Returns its history."""
    model, expected = (linear(arrays[0].shape[1]) for _ in range(2))
    history = train(model, frame, **arguments)
    train(expected, arrays)
    assert_same_weights(model, expected)
    return history
