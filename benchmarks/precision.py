"""Training in bf16, beside our float32 and PyTorch's autocast. It needs AVX512-BF16.

    python -m benchmarks.precision speed FOLDER    where FOLDER has banking77's train.csv
    python -m benchmarks.precision accuracy

speed     MiniLM on questions and resnet18 on 112 x 112 images, with Winograd's method off. It runs
          in this process on one thread and counts CPU time. The peer's texts are grouped by length.
accuracy  cnn on Fashion-MNIST with three seeds, in each precision
"""

import argparse
import os
import time
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

import sparkdl
from benchmarks import text, text_peers, training
from benchmarks.workload import LARGER, SGD, Measurement
from sparkdl import nn, optim
from sparkdl.engine.cpu import has_bf16
from sparkdl.job.demo.images import fashion_mnist

RESNET18, ROWS = replace(LARGER[0], steps_an_epoch=6), 32


def rate(ends):
    """From the time at the end of each step. The first two are left out."""
    return Measurement(ROWS * (len(ends) - 2) / (ends[-1] - ends[1]), np.nan)


def resnet18_here(precision):
    ends = []
    sparkdl.fit(
        sparkdl.Model(training.network("resnet18"), RESNET18.input_shape),
        RESNET18.shard(0),
        optimizer=optim.SGD(**SGD),
        batch_size=ROWS,
        epochs=1,
        precision=precision,
        on_step=lambda _: ends.append(time.process_time()),
        progress=False,
    )
    return rate(ends)


def resnet18_in_pytorch():
    import torch  # which reads the environment when it is imported

    from tests.zoo import peers

    module, ends = peers.resnet((2, 2, 2, 2)).to(memory_format=torch.channels_last), []
    optimizer = torch.optim.SGD(module.parameters(), fused=True, **SGD)
    images, labels = map(torch.from_numpy, RESNET18.shard(0))
    images = images.to(memory_format=torch.channels_last)
    for x, label in zip(images.split(ROWS), labels.split(ROWS), strict=True):
        optimizer.zero_grad()
        with torch.autocast("cpu"):
            loss = torch.nn.functional.cross_entropy(module(x), label)
        loss.backward()
        optimizer.step()
        ends.append(time.process_time())
    return rate(ends)


def speed(options):
    rows = text.table(options, "train")
    labels = pd.factorize(rows["category"])[0]
    work = text.Work(rows["text"].tolist(), labels, 128, 1, ROWS, 25, in_process=True)
    networks = {
        "MiniLM": {
            "bf16": partial(text.train_here, None, replace(work, bf16=True)),
            "float32": partial(text.train_here, None, work),
            "autocast": partial(text_peers.train, replace(work, bf16=True), True),
        },
        "resnet18": {
            "bf16": partial(resnet18_here, "bf16"),
            "float32": partial(resnet18_here, "float32"),
            "autocast": resnet18_in_pytorch,
        },
    }
    print(f"| network | bf16 beside {text.HEADING}")
    for name, sides in networks.items():
        results = training.alternated(sides, options.rounds)
        for side in "float32", "autocast":
            training.report(f"{name} | {side}", results["bf16"], results[side])


def accuracy(options):
    splits = {x: (pixels[:, None], y) for x, (pixels, y) in fashion_mnist().items()}
    for precision, seed in product(("float32", "bf16"), range(3)):
        network = nn.Sequential(nn.Rescale(1 / 255), training.network("cnn"))
        model = sparkdl.Model(network, (1, 28, 28), seed=seed)
        settings = {"epochs": 1, "seed": seed, "precision": precision, "progress": False}
        sparkdl.fit(model, splits["train"], optimizer=optim.Adam(), **settings)
        found = sparkdl.evaluate(model, splits["test"])["accuracy"]
        print(f"{precision}, seed {seed}: {found:.4f}", flush=True)


def main():
    parts = {part.__name__: part for part in (speed, accuracy)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("part", choices=parts)
    parser.add_argument("data", nargs="?", type=Path, default=Path("data/banking77"))
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if not has_bf16():
        parser.error("this processor lacks AVX512-BF16")
    os.environ.update(training.ENVIRONMENT | {"SPARKDL_WINOGRAD": "0"})
    parts[options.part](options)


if __name__ == "__main__":
    main()
