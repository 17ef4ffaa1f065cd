"""Small made-up data, and the comparisons that the training tests share."""

import numpy as np

import sparkdl
from sparkdl import nn

_SPARK_TYPES = {"f": "double", "i": "long", "U": "string"}


def classified(rows=103, width=6, classes=3, seed=0):
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, width))
    return x, x[:, :classes].argmax(axis=1)


def frame(spark, **columns):
    """Arrays of more than one axis become flat array columns."""
    kinds = {name: _SPARK_TYPES[array.dtype.kind] for name, array in columns.items()}
    schema = [
        f"{name} array<{kinds[name]}>" if array.ndim > 1 else f"{name} {kinds[name]}"
        for name, array in columns.items()
    ]
    values = [(a.reshape(len(a), -1) if a.ndim > 1 else a).tolist() for a in columns.values()]
    return spark.createDataFrame(list(zip(*values, strict=True)), ", ".join(schema))


def small_model(*middle, outputs=3, **options):
    network = nn.Sequential(nn.Linear(6, 8, **options), *middle, nn.Tanh(), nn.Linear(8, outputs))
    return sparkdl.Model(network, (6,), dtype="float64")


def fit(model, data, **arguments):
    return sparkdl.fit(model, data, **{"epochs": 1, "progress": False} | arguments)


def assert_weights(model, expected, within):
    expected = expected.state_dict() if hasattr(expected, "state_dict") else expected
    for name, array in model.state_dict().items():
        np.testing.assert_allclose(array, expected[name], rtol=0, atol=within, err_msg=name)
