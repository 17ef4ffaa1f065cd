"""What shards, large tables and compression cost, on two workers through Spark. Linux only.

shards    twelve shards beside two, at a global batch of 768
table     a sparse table of 4 GB beside one of 40 MB, over TCP. The driver needs about 12 GB.
accuracy  the perceptron on Fashion-MNIST with three seeds, in float32 and with bf16 compression

The sides alternate, and a ratio is the median of its rounds' ratios.
"""

import argparse
import os
import tempfile
import time
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

import sparkdl
from benchmarks import training
from benchmarks.workload import WORKERS, Measurement, Workload, peak_megabytes
from sparkdl import nn, optim
from sparkdl.job.demo.images import fashion_mnist, write_parquet

WORKLOADS = [
    Workload("mlp", 25, 10, 768),
    Workload("cnn", 10, 6, 768),
    Workload("resnet20", 5, 4, 768),
]
WIDTH, BATCH_SIZE, STEPS = 64, 1024, 400


def shards(spark, options):
    for workload in (each for each in WORKLOADS if each.network in options.networks):
        with training.rows_of(spark, workload) as frame:
            sides = {n: partial(training.measure, workload, frame, shards=n) for n in (12, 2)}
            results = training.alternated(sides, options.rounds)
        training.report(f"{workload.network}: 12 shards, 2", *results.values())


def with_table(spark, megabytes):
    """Each row looks up two ids, which are drawn evenly from the whole table."""
    count, random, times, peaks = megabytes * 10**6 // (4 * WIDTH), np.random.default_rng(0), [], []
    rows = pd.DataFrame(random.integers(count, size=(STEPS * BATCH_SIZE, 2)), columns=["a", "b"])
    lookup = nn.Embedding(count, WIDTH, sparse=True), nn.Flatten()
    network = nn.Sequential(*lookup, nn.Linear(2 * WIDTH, 64), nn.ReLU(), nn.Linear(64, 1))

    def on_step(record):
        times.append(time.perf_counter())
        if record.step == STEPS:
            peaks.extend(map(peak_megabytes, training.spark_python_processes()))

    sparkdl.fit(
        sparkdl.Model(network, (2,)),
        spark.createDataFrame(rows).selectExpr("array(a, b) features", "a % 2 label"),
        "bce_with_logits",
        optim.Adagrad(),
        BATCH_SIZE,
        epochs=1,
        workers=WORKERS,
        cluster=sparkdl.Cluster(shared_memory=False),
        on_step=on_step,
        progress=False,
    )
    timed = times[STEPS // 5 :]
    return Measurement((len(timed) - 1) * BATCH_SIZE / (timed[-1] - timed[0]), max(peaks))


def table(spark, options):
    sides = {size: partial(with_table, spark, size) for size in (options.megabytes, 40)}
    results = training.alternated(sides, options.rounds)
    training.report(f"a table of {options.megabytes:,} MB, 40 MB", *results.values())


def accuracy(spark, options):
    splits = {x: (pixels[:, None], y) for x, (pixels, y) in fashion_mnist().items()}
    with tempfile.TemporaryDirectory() as folder:
        pixels, labels = splits["train"]
        write_parquet(Path(folder, "train.parquet"), features=pixels, label=labels)
        for compression, seed in product((None, "bf16"), range(3)):
            network = nn.Sequential(nn.Standardize(), training.network("mlp"))
            model = sparkdl.Model(network, pixels.shape[1:], seed=seed)
            settings = {"workers": WORKERS, "seed": seed, "epochs": 2, "progress": False}
            cluster = sparkdl.Cluster(compression=compression)
            sparkdl.fit(model, spark.read.parquet(folder), cluster=cluster, **settings)
            found = sparkdl.evaluate(model, splits["test"])["accuracy"]
            print(f"{compression or 'float32'}, seed {seed}: {found:.4f}", flush=True)


def main():
    parts = {part.__name__: part for part in (shards, table, accuracy)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", choices=parts)
    parser.add_argument("--rounds", type=int, default=3)
    names = [each.network for each in WORKLOADS]
    parser.add_argument("--networks", nargs="+", choices=names, default=names, help="for shards")
    parser.add_argument("--megabytes", type=int, default=4000, help="of the larger table")
    options = parser.parse_args()
    os.environ.update(training.ENVIRONMENT)
    with training.start_spark() as spark:
        spark.conf.set("spark.sql.execution.arrow.pyspark.enabled", "true")
        if options.part != "accuracy":
            print("| sides | rows/s | the second's | ratio | range | worker MB | the second's |")
        parts[options.part](spark, options)


if __name__ == "__main__":
    main()
