"""A pretrained ResNet-18 against the same network from scratch, on few pictures.

Both train through Spark on a folder of 100 Fashion-MNIST pictures a class, at 96 x 96, for 2 epochs
with Adam at 0.001 and batch 32. Both are scored on as many pictures of the test set. Exits with 1
if the pretrained network's median accuracy does not lead by 3 points.
"""

import argparse
import runpy
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from pyspark.sql import SparkSession

import sparkdl
from sparkdl import nn, optim, zoo
from sparkdl.job.demo.images import fashion_mnist
from sparkdl.spark import sources

PICTURES = Path(__file__).parent.parent / "conf" / "fine_tuning" / "pictures.py"
SHAPE, CLASSES, LEAD = (3, 96, 96), 10, 0.03


def pretrained(seed, weights):
    return zoo.pretrained(weights, SHAPE, CLASSES, seed=seed)


def scratch(seed, weights):
    imagenet = nn.Standardize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    network = nn.Sequential(nn.Rescale(1 / 255), imagenet, zoo.resnet18(CLASSES))
    return sparkdl.Model(network, SHAPE, seed)


def accuracy(start_from, seed, weights, train, test):
    model, start = start_from(seed, weights), time.perf_counter()
    recipe = {"optimizer": optim.Adam(lr=0.001), "batch_size": 32, "epochs": 2, "seed": seed}
    sparkdl.fit(model, train, loss="cross_entropy", workers=2, progress=False, **recipe)
    result = sparkdl.evaluate(model, test, loss="cross_entropy", metrics=["accuracy"])["accuracy"]
    seconds = time.perf_counter() - start
    print(f"{start_from.__name__}, seed {seed}: {result:.3f} in {seconds:.0f} s", flush=True)
    return result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--weights", default="timm/resnet18.a1_in1k", help="a name or a folder")
    parser.add_argument("--data", type=Path, help="a folder with the four files of Fashion-MNIST")
    options = parser.parse_args()

    builder = SparkSession.builder.master("local[2]").config("spark.driver.host", "127.0.0.1")
    builder.config("spark.ui.enabled", False).config("spark.ui.showConsoleProgress", False)
    with tempfile.TemporaryDirectory() as folder, builder.getOrCreate() as spark:
        runpy.run_path(str(PICTURES))["write"](fashion_mnist(options.data), Path(folder))
        frames = [
            sources.read(spark, sources.SourceSpec(f"{folder}/{x}"))[0] for x in ("train", "test")
        ]
        tuned, fresh = (
            median(accuracy(start, seed, options.weights, *frames) for seed in options.seeds)
            for start in (pretrained, scratch)
        )
    print(f"Medians: pretrained {tuned:.3f}, from scratch {fresh:.3f}; the target lead is {LEAD}")
    return int(tuned - fresh < LEAD)


if __name__ == "__main__":
    sys.exit(main())
