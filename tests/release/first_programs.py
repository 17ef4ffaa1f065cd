"""Programs in the first release's API. `FOLDER` has what they gave under that release.

With that release on the path, `python -m tests.release.first_programs` writes it.
"""

import hashlib
import json
import tempfile
from pathlib import Path

import numpy as np

import sparkdl
from sparkdl import nn, ops, optim

FOLDER = Path(__file__).with_name("first_results")


class Network(nn.Module):
    def __init__(self, function, *members):
        self.function = function
        vars(self).update({f"member{i}": each for i, each in enumerate(members)})

    def forward(self, x):
        return self.function(x, *list(vars(self).values())[1:])


class Swish(nn.SiLU):
    pass


def activations():
    shared, silu = nn.Linear(4, 4), nn.SiLU()
    layers = [shared, silu, silu, nn.GELU(), nn.GELU("tanh"), shared, nn.LeakyReLU(0.3)]
    layers += [nn.ReLU6(), nn.Linear(4, 2, bias=False).freeze(), nn.LeakyReLU(0), nn.Softmax(1)]
    return nn.Sequential(*layers)


def windows():
    along = [
        nn.Conv1d(3, 4, 3, padding=1),
        nn.BatchNorm1d(4),
        nn.MaxPool1d(2, 1),
        nn.AvgPool1d(2, 1),
    ]
    along += [nn.AdaptiveAvgPool1d(5), nn.AdaptiveMaxPool1d(4), nn.Unflatten(2, (-1, 2))]
    images = [nn.Upsample(scale_factor=2), nn.Conv2d(4, 2, 3, padding="same"), nn.BatchNorm2d(2)]
    images += [
        nn.ConvTranspose2d(2, 2, 2),
        nn.MaxPool2d(2, 1),
        nn.AvgPool2d(2),
        nn.LayerNorm((2, 2, 2)),
    ]
    return nn.Sequential(*along, *images, nn.AdaptiveAvgPool2d(1), nn.Rescale(2, 3), nn.Flatten())


def arithmetic(x, scale, pair):
    y = -x * x.sigmoid() / (2 + x.tanh()) - np.arange(4) * scale + [True, False, True, False]
    return pair(y, (x - np.inf).relu().sum(1, keepdim=True)).mean((1, 2))


def movement(x, crop):
    first, last = crop(x[:, None]).chunk(2, 3)
    folded = ops.cat([last, first], 3).reshape(x.shape[0] * 3, -1).reshape(-1, 3, 3)
    return folded.transpose(0, 1).reshape(-1, x.shape[0], 3)[1, :, None, :, None].squeeze()


def ids(x, table, linear):
    return ops.cat([table(x[:, 0, 0]) + table([1]), linear(x[:, 1] * 2), x[:, 2]], 1)


def dropout(x, lstm, drop, linear):
    return drop(linear(drop(lstm(drop(x))[0][:, -1])))


def pooled(activation=nn.ReLU, axes=(1, 2), **options):
    layers = nn.Sequential(nn.Linear(4, 2, **options), activation())
    return Network(lambda x, layers: layers(x).mean(axes), layers)


NETWORKS = {
    "activations": activations(),
    "windows": windows(),
    "arithmetic": Network(
        arithmetic,
        nn.Parameter((4,), nn.init.normal()),
        nn.TableOperation(nn.TableOperation("max")),
    ),
    "movement": Network(movement, nn.ZeroPad2d((-1, 0, 1, -1))),
    "ids": Network(ids, nn.Embedding(5, 2, sparse=True), nn.Linear(4, 2)),
    "dropout": Network(
        dropout, nn.LSTM(4, 5, 2, batch_first=True, dropout=0.4), nn.Dropout(0.3), nn.Linear(5, 6)
    ),
}
# A checkpoint's digest can be made again for the first of these alone.
TRAINED = {
    "plain": nn.Sequential(nn.Flatten(), nn.Linear(12, 2), nn.ReLU(), nn.Linear(2, 1)),
    "axes": pooled(axes=(-1, -2)),
    "subclass": nn.Sequential(nn.Flatten(), nn.Linear(12, 1), Swish()),
}
ROWS = np.arange(48).reshape(4, 3, 4) ** 2 // 7 % 5


def model(network, dtype="float64"):
    return sparkdl.Model(network, (3, 4), seed=1, dtype=dtype)


def results(model):
    y = model.forward(ROWS)
    model.backward(np.cos(y))
    return [model.predict(ROWS), y, *model.gradients().values()]


def train(model, epochs, **arguments):
    arguments |= {"optimizer": optim.Adam(0.1), "batch_size": 2, "progress": False}
    return sparkdl.fit(model, (ROWS, np.arange(4.0)), "mse", epochs=epochs, **arguments)


def estimators_folder(spark, root):
    rows = spark.range(8).selectExpr("array(id, id % 3) features", "id / 2 label")
    sparkdl.spark.NeuralRegressor(epochs=1, numWorkers=1, checkpointDir=str(root)).fit(rows)
    (folder,) = Path(root).iterdir()
    return folder.name


def write():
    from pyspark.sql import SparkSession

    FOLDER.mkdir()
    found = {}
    for name, network in NETWORKS.items():
        manifest, _ = model(network).__getstate__()
        arrays = [each.tolist() for each in results(model(network))]
        found[name] = {"manifest": hashlib.sha256(manifest).hexdigest(), "results": arrays}
    for name, network in TRAINED.items():
        train(model(network), 1, checkpoint_dir=FOLDER / name)
        found[name] = [step.loss for step in train(model(network), 2).steps]
    builder = SparkSession.builder.master("local[1]").config("spark.ui.enabled", False)
    with builder.getOrCreate() as spark, tempfile.TemporaryDirectory() as root:
        found["estimator"] = estimators_folder(spark, root)
    (FOLDER / "expected.json").write_text(json.dumps(found) + "\n")


if __name__ == "__main__":
    write()
