"""Test accuracy on Fashion-MNIST through spark-submit, as the median of several seeds.

Runs conf/lenet.toml and conf/cnn.toml as they are: 3 epochs over all 60,000 images, Adam at
0.001, batch 128. Exits with 1 if a median is below its target.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from sparkdl.job.demo.images import fashion_mnist, write_parquet
from sparkdl.job.run_directory import RunDirectory
from sparkdl.job.submit import local_options, submit

CONF = Path(__file__).parent.parent / "conf"
TARGETS = {"lenet": 0.84, "cnn": 0.885}


def accuracy(network, seed, folder):
    run = RunDirectory(folder / f"{network}-{seed}")
    settings = {
        "data.train": folder / "train.parquet",
        "data.validation": folder / "test.parquet",
        "training.seed": seed,
        "training.progress": "false",
        "output.dir": run.path,
    }
    overrides = [f"--set={key}={value}" for key, value in settings.items()]
    start = time.perf_counter()
    arguments = ["train", str(CONF / f"{network}.toml"), *overrides]
    submit(arguments, local_options(cores=2), run)
    result = run.records()[-1]["val_accuracy"]
    print(
        f"{network}, seed {seed}: {result:.4f} in {time.perf_counter() - start:.0f} s", flush=True
    )
    return result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--networks", nargs="+", choices=TARGETS, default=list(TARGETS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--data", type=Path, help="a folder with the four files of Fashion-MNIST")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        for name, (pixels, labels) in fashion_mnist(options.data).items():
            write_parquet(Path(folder, f"{name}.parquet"), features=pixels, label=labels)
        medians = {
            network: median(accuracy(network, seed, Path(folder)) for seed in options.seeds)
            for network in options.networks
        }
    for network, result in medians.items():
        print(f"{network}: median {result:.4f}, target {TARGETS[network]}")
    return int(any(result < TARGETS[network] for network, result in medians.items()))


if __name__ == "__main__":
    sys.exit(main())
