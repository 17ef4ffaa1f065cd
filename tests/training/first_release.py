"""A run with times and rows of weight 0, whose first epoch the first release saved in `FOLDER`."""

from pathlib import Path

import numpy as np
import pyarrow as pa

import sparkdl
from sparkdl import nn, ops, optim

FOLDER = Path(__file__).with_name("first_release_checkpoints")


class Visits(nn.Module):
    def __init__(self):
        self.table, self.scale, self.head = nn.Embedding(6, 2), nn.Standardize(), nn.Linear(4, 3)

    def forward(self, city, numbers):
        return self.head(ops.cat([self.table(city), self.scale(numbers)], 1))


def train(epochs, shift=0, **arguments):
    row = np.arange(12)
    table = {
        "city": ["Lima", "Oslo", "Rome", "Bern"] * 3,
        "time": 1.7e9 + 40 * row + shift,
        "size": np.sin(row),
        "label": ["no", "yes", "no", "maybe"] * 3,
        "weight": [1, 2, 3, 0] * 3,
    }
    model = sparkdl.Model(Visits(), [(), (2,)])
    columns = {"features": ["city", ["time", "size"]], "weight": "weight"}
    arguments |= {"optimizer": optim.SGD(0.1), "batch_size": 5, "epochs": epochs, "progress": False}
    return model, sparkdl.fit(model, pa.table(table), **columns, **arguments)
