"""Small networks and tables that the tests here share."""

import numpy as np
import pyarrow as pa

import sparkdl
from sparkdl import nn, optim
from tests.nn.case import network


def fit(model, data, loss="mse", **options):
    """Full batches of plain SGD, unless `options` say otherwise."""
    defaults = {"optimizer": optim.SGD(lr=0.1), "batch_size": 1000, "epochs": 2, "progress": False}
    return sparkdl.fit(model, data, loss, **defaults | options)


def table(**columns):
    rows = len(next(iter(columns.values())))
    return pa.table({"label": np.linspace(0, 1, rows)} | columns)


def two_tables(layers, **options):
    """Column 0 meets one table, and columns 1 and 2 share another."""

    def forward(x, users, items, head):
        return head(users(x[:, 0]) * items(x[:, 1]) + items(x[:, 2]))

    users, items = layers.Embedding(30, 4, **options), layers.Embedding(9, 4, 0, **options)
    return network(layers, forward, users=users, items=items, head=layers.Linear(4, 1))


def last_state(steps):
    """Two inputs: (steps, 2) numbers, and their length."""

    def forward(x, lengths, gru):
        return gru(x, lengths=lengths)[1].sum(0)

    gru = nn.GRU(2, 1, batch_first=True, bidirectional=True)
    return sparkdl.Model(network(nn, forward, gru=gru), [(steps, 2), ()], dtype="float64")


def assert_same_weights(a, b, tolerance=1e-12):
    a, b = a.state_dict(), b.state_dict()
    assert a.keys() == b.keys()
    for name in a:
        np.testing.assert_allclose(a[name], b[name], rtol=0, atol=tolerance, err_msg=name)
