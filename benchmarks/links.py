"""Training on slow links, beside TorchDistributor with DDP. Linux only, and needs a C compiler.

    python -m benchmarks.links [--gbits 1 10] [--networks mlp cnn resnet20] [--texts FOLDER]

The setting is that of benchmarks/training.py, with every TCP connection of both sides paced to the
link's rate. Each side has one data connection a peer. So DDP's two processes have a link each, and
our driver has a link to each worker. The side "one link" is our driver with a single link, of
which each worker gets half in each direction. `--texts` has banking77's train.csv, and adds MiniLM.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import pandas as pd
from pyspark.ml.torch.distributor import TorchDistributor

from benchmarks import text, text_peers, training
from benchmarks.workload import REFERENCE, WORKERS, Workload

WORKLOADS = {each.network: each for each in REFERENCE}
WORKLOADS |= {"mlp": Workload("mlp", 50, 5), "cnn": Workload("cnn", 50, 2)}
SIDES = {  # the share of a link, and the fields of a Cluster
    "float32": (1, {}),
    "bf16": (1, {"compression": "bf16"}),
    "one link": (1 / WORKERS, {}),
}


def with_pacing():
    """Run this program again with the library preloaded."""
    with tempfile.TemporaryDirectory() as folder:
        source, library = Path(__file__).with_name("pacing.c"), f"{folder}/pacing.so"
        subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source, "-ldl"], check=True)
        paced = os.environ | {"LD_PRELOAD": library, "PACING_FILE": f"{folder}/rate"}
        return subprocess.run([sys.executable, *sys.orig_argv[1:]], env=paced).returncode


def paced(gbits, measure, **arguments):
    Path(os.environ["PACING_FILE"]).write_text(str(round(gbits * 1e9 / 8)))
    return measure(**arguments)


def sides_of(spark, name, options, stack):
    """Ours, which takes the fields of a Cluster, and the peer's."""
    if name != "MiniLM":
        from benchmarks import peer  # PyTorch reads the environment when it is imported.

        frame = stack.enter_context(training.rows_of(spark, WORKLOADS[name]))
        ours = partial(training.measure, WORKLOADS[name], frame)
        return ours, partial(peer.measure, WORKLOADS[name])
    rows = pd.read_csv(options.texts / "train.csv").sample(frac=1, random_state=0)
    labels = pd.factorize(rows["category"])[0]
    work = text.Work(rows["text"].tolist(), labels, 128, WORKERS, 32 * WORKERS, steps=10)
    distributor = TorchDistributor(num_processes=WORKERS, local_mode=False, use_gpu=False)
    theirs = partial(distributor.run, text_peers.train, work, False)
    return partial(text.train_here, spark, work), theirs


def compare(spark, name, options):
    with ExitStack() as stack:
        ours, theirs = sides_of(spark, name, options, stack)
        for gbits in options.gbits:
            sides = {"peer": partial(paced, gbits, theirs)}
            for side in options.sides:
                share, cluster = SIDES[side]
                sides[side] = partial(paced, gbits * share, ours, shared_memory=False, **cluster)
            results = training.alternated(sides, options.rounds)
            for side in options.sides:
                training.report(f"{name} | {gbits:g} | {side}", results[side], results["peer"])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "--networks", nargs="*", choices=WORKLOADS, default=["mlp", "cnn", "resnet20"]
    )
    parser.add_argument("--texts", type=Path)
    parser.add_argument("--gbits", nargs="+", type=float, default=[1, 10])
    parser.add_argument("--sides", nargs="+", choices=SIDES, default=[*SIDES])
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if "PACING_FILE" not in os.environ:
        return with_pacing()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:WORKERS])  # the driver gets no more
    os.environ.update(training.ENVIRONMENT)
    with training.start_spark() as spark:
        print(f"| network | Gbit/s | side {text.HEADING}")
        for name in [*options.networks, *["MiniLM"] * bool(options.texts)]:
            compare(spark, name, options)
    return 0


if __name__ == "__main__":
    sys.exit(main())
