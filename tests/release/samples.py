"""The files in format1/ and its successors, and the made-up rows behind them.

`python -m tests.release.samples` writes the current format's folder, which must not be there yet.
Those of a released format are never written again.
"""

import json
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import pyarrow as pa

import sparkdl
from sparkdl import nn, ops, optim
from sparkdl.language.packing import pack
from sparkdl.model.manifest import VERSION
from tests.release import retrieval_samples

ROWS, WIDE = 12, 64
PAIRS = ["My card", ""], ["где?", "the end"]


def wave(*shape):
    """Values that no random generator's version can change."""
    return np.sin(np.arange(np.prod(shape)) * 1.7).reshape(shape)


class EveryPrimitive(nn.Module):
    """Of format 1. Its checkpoints name this network, so it never changes."""

    def __init__(self):
        self.images = nn.Sequential(
            nn.Standardize(),
            nn.ZeroPad2d(1),
            nn.Conv2d(1, 2, 3, weight_regularizer=optim.L1L2(0.01, 0.02)),
            nn.BatchNorm2d(2),
            nn.LeakyReLU(0.2),
            nn.MaxPool2d(2),
            nn.ConvTranspose2d(2, 2, 2, stride=2, bias_grad_scale=2),
            nn.Upsample(scale_factor=2, mode="bilinear"),
            nn.AvgPool2d(3, 2, "same"),
            nn.AdaptiveAvgPool2d(2),
            nn.Flatten(),
            nn.Dropout(0.25),
        )
        self.embedding, self.bag = nn.Embedding(5, 2, 0), nn.EmbeddingBag(5, 2, padding_idx=0)
        self.lengths = nn.Lengths()
        self.lstm, self.gru = nn.LSTM(2, 2, batch_first=True), nn.GRU(2, 2, batch_first=True)
        self.norm, self.pool = nn.LayerNorm(2), nn.AdaptiveMaxPool1d(1)
        self.gate = nn.TableOperation(nn.CMulTableExpand())
        self.head = nn.Sequential(nn.Linear(None, 3), nn.LogSoftmax(1))

    def forward(self, image, words):
        steps, _ = self.lstm(self.embedding(words), lengths=self.lengths(words))
        steps = self.norm(self.gru(steps)[0])
        peak = self.pool(steps.transpose(1, 2))[:, :, 0]
        bag = self.gate(self.bag(words), peak.mean(1).unsqueeze(1))
        seen = self.images(image).reshape(image.shape[0], 4, 2)[:, 1:].flatten(1)
        return self.head(ops.cat([seen * 0.5, bag], 1))


class EveryLaterPrimitive(nn.Module):
    """What format 2 added, with each function of an element and each kind of reduction."""

    def __init__(self):
        self.weight, self.ceiling, self.gelu = nn.Parameter((4, 4)), nn.ReLU6(), nn.GELU()
        self.register_buffer("offset", wave(4))

    def forward(self, image, words):
        x = image[:, 0] @ (self.weight + wave(4, 4)) + self.offset
        x = x + ops.rand_like(x) if self.training else x
        signed = (ops.neg, ops.sign, ops.floor, ops.round, ops.trunc, ops.exp, ops.expm1, ops.sin)
        signed += (ops.cos, ops.erf, ops.tanh, ops.sigmoid, ops.relu, self.ceiling, self.gelu)
        size = x.abs() + 1
        values = [function(x) for function in signed]
        values += [size.sqrt(), size.log(), size.log1p(), size**x, x % 0.3, x // 0.3, x / size]
        values += [ops.where((x < 0) | (x >= 1), x - 1, x * 2), x.clamp(-1, 1), x.detach()]
        values += [x.cumsum(2), x.sort(1).values]
        values += [x.sum(1), x.amax(1), x.amin(1), x.mean(1, keepdim=True).expand(-1, 2, -1)]
        values += [self.offset[words], nn.functional.one_hot(words, 4), words == 3, words != 1]
        values += [(words & 1) | (words ^ 2), x[ops.arange(x.shape[0]), words[:, 0]]]
        rows = pack(words)
        heads = (self.offset[rows.ids] + self.offset[rows.positions])[:, None] * self.offset
        heads = heads.unflatten(1, (2, 2))
        seen = rows.attention(heads, heads * 2, heads + 1, 0.1).flatten(1)
        values += [rows.first(seen), rows.mean(seen), rows.max(seen), rows.padded(seen)]
        return ops.cat([each.float().flatten(1) for each in values], 1)


def table():
    words = [["fig", "pear", "plum"][i % 3 :] for i in range(ROWS)]
    labels = [["no", "perhaps", "yes"][i % 3] for i in range(ROWS)]
    return pa.table({"image": list(wave(ROWS, 16)), "words": words, "label": labels})


def inputs():
    return wave(2, 1, 4, 4), np.array([[1, 2, 3], [3, 0, 0]])


def untrained():
    return sparkdl.Model(EveryPrimitive(), [(1, 4, 4), (3,)], dtype="float64")


def later():
    return sparkdl.Model(EveryLaterPrimitive(), [(1, 4, 4), (3,)], dtype="float64")


def for_text():
    """It has a tokenizer, a checkpoint's files and adapters."""
    from tests.zoo import checkpoints

    with tempfile.TemporaryDirectory() as folder:
        checkpoints.write(Path(folder), "bert")
        return sparkdl.lora(sparkdl.zoo.pretrained(folder, dtype="float64"), rank=2)


def in_int8():
    model = sparkdl.Model(nn.Linear(WIDE, 256), (WIDE,), dtype="float64")
    return sparkdl.quantize(model, np.random.default_rng(0).normal(size=(100, WIDE)))


def columns():
    """Of each kind that an encoding has."""
    days = np.arange(ROWS) * 40 + np.datetime64("2024-01-01")
    numbers = pa.array(wave(ROWS), mask=np.arange(ROWS) % 5 == 0)
    made = {"number": numbers, "day": days, "written": [f"{13 + i}/1/2024" for i in range(ROWS)]}
    made["nested"] = [
        {"word": "aabbcd"[i % 6] + "!" * (i == 5), "pair": [i, -i]} for i in range(ROWS)
    ]
    made["tags"] = [["x", "y"][: i % 3] for i in range(ROWS)]
    return pa.table(made | {"label": np.arange(ROWS) % 3 * 5})


def for_tables():
    with mock.patch.multiple("sparkdl.tabular.network", MEMBERS=2, WIDTH=4):
        return sparkdl.fit_table(columns(), progress=False)


def table_scores(model):
    return sparkdl.predict(model, columns()).select(["prediction", "probability"]).to_pydict()


def train(model, epochs, **arguments):
    return sparkdl.fit(
        model,
        table(),
        loss="nll",
        optimizer=optim.Adam(optim.ReduceLROnPlateau(0.01)),
        batch_size=5,
        epochs=epochs,
        features=["image", "words"],
        validation=table(),
        early_stopping=sparkdl.EarlyStopping(patience=10),
        progress=False,
        **arguments,
    )


def frame(spark):
    rows = [(a, b, float(a > b)) for a, b in wave(ROWS, 2).tolist()]
    return spark.createDataFrame(rows, "a double, b double, label double")


def probabilities(fitted, spark):
    return [list(row.probability) for row in fitted.transform(frame(spark)).sort("a").collect()]


def write(folder):
    from pyspark.ml import Pipeline
    from pyspark.ml.feature import VectorAssembler
    from pyspark.sql import SparkSession

    folder.mkdir()
    model, longer = untrained(), untrained()
    train(model, 1, checkpoint_dir=folder / "checkpoints")
    model.save(folder / "model")
    later().save(folder / "later-model")
    losses = [step.loss for step in train(longer, 2).steps]
    with (
        SparkSession.builder.master("local[1]")
        .config("spark.ui.enabled", False)
        .getOrCreate() as spark
    ):
        network = nn.Sequential(nn.Linear(2, 3), nn.Tanh(), nn.Linear(3, 2))
        classifier = sparkdl.spark.NeuralClassifier(network=network, epochs=2, numWorkers=1)
        assembler = VectorAssembler(inputCols=["a", "b"], outputCol="features")
        pipeline = Pipeline(stages=[assembler, classifier])
        pipeline.save(str(folder / "pipeline"))
        fitted = pipeline.fit(frame(spark))
        fitted.save(str(folder / "fitted-pipeline"))
        for _ in range(2):  # the second is laid out as a replacement
            fitted.stages[-1].write().overwrite().save(str(folder / "overwritten-stage"))
        scored = probabilities(fitted, spark)
        retrieval_samples.write_recommender(folder, spark)
    expected = {"model": model.predict(*inputs()).tolist(), "losses": losses, "pipeline": scored}
    expected["later-model"] = later().predict(*inputs()).tolist()
    (text := for_text()).save(folder / "text-model")
    expected["text-model"] = text.predict(*PAIRS).tolist()
    (small := in_int8()).save(folder / "int8-model")
    expected["int8-model"] = small.predict(wave(WIDE)).tolist()
    (tabular := for_tables()).save(folder / "table-model")
    expected["table-model"] = table_scores(tabular)
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")
    retrieval_samples.write_towers(folder)
    for checksum in folder.rglob(".*.crc"):
        checksum.unlink()


if __name__ == "__main__":
    write(Path(__file__).with_name(f"format{VERSION}"))
