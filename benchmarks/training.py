"""Steady-state training speed through Spark, beside TorchDistributor with DDP. Linux only.

Both sides get local[2], one thread a worker, the same global batch, SGD with momentum and
float32. They alternate, and a network's ratio is the median of its rounds' ratios.
"""

import argparse
import logging
import os
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median

from pyspark.sql import SparkSession

import sparkdl
from benchmarks import networks
from benchmarks.workload import (
    AVX2,
    LARGER,
    REFERENCE,
    SGD,
    UNET,
    UNTUNED,
    WORKERS,
    Measurement,
    peak_megabytes,
)
from sparkdl import nn, optim, zoo
from sparkdl.engine.cpu import instruction_set
from sparkdl.job.demo.images import write_parquet

ENVIRONMENT = {
    "PYSPARK_PYTHON": sys.executable,
    "PYTHONPATH": str(Path(__file__).parent.parent),
    "SPARK_LOCAL_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "OMP_NUM_THREADS": "1",
}


def network(name):
    if name in networks.LAYERS:
        return networks.build(name, nn)
    return getattr(zoo, name)(**(UNET if name == "unet" else {}))


@contextmanager
def rows_of(spark, workload):
    with tempfile.TemporaryDirectory() as folder:
        for rank in range(WORKERS):
            images, labels = workload.shard(rank)
            write_parquet(Path(folder, f"{rank}.parquet"), features=images, label=labels)
        yield spark.read.parquet(folder)


def train(workload, frame, **arguments):
    return sparkdl.fit(
        sparkdl.Model(network(workload.network), workload.input_shape),
        frame,
        loss="mse" if workload.reconstructs else "cross_entropy",
        label="features" if workload.reconstructs else "label",
        optimizer=optim.SGD(**SGD),
        batch_size=workload.batch_size,
        workers=WORKERS,
        progress=False,
        **arguments,
    )


def measure(workload, frame, shared_memory=True, shards=None, **cluster):
    times, peaks = [], []

    def on_step(record):
        if record.step in (workload.warm_up, workload.steps):
            times.append(time.perf_counter())
        if record.step == workload.steps:
            peaks.extend(map(peak_megabytes, spark_python_processes()))

    cluster = sparkdl.Cluster(shared_memory=shared_memory, **cluster)
    train(workload, frame, epochs=workload.epochs, on_step=on_step, shards=shards, cluster=cluster)
    start, end = times
    return Measurement(workload.rows_a_second(end - start), max(peaks))


def spark_python_processes(parent="self"):
    """The ids of the Python workers, and their daemon, below this process."""
    for listing in Path(f"/proc/{parent}/task").glob("*/children"):
        with suppress(FileNotFoundError, ProcessLookupError):  # The JVM's threads come and go.
            for child in listing.read_text().split():
                if b"pyspark.daemon" in Path(f"/proc/{child}/cmdline").read_bytes():
                    yield child
                yield from spark_python_processes(child)


def alternated(sides, rounds):
    """Each side's result in each round."""
    results = {name: [] for name in sides}
    for turn in range(rounds):
        for name in reversed(sides) if turn % 2 else sides:
            results[name].append(sides[name]())
            print(f"{name}: {results[name][-1]}", file=sys.stderr)
    return results


def compare(spark, workload, options):
    """Prints the network's lines of the table, and returns its ratio for each transport."""
    from benchmarks import peer  # PyTorch reads the environment when it is imported.

    with rows_of(spark, workload) as frame:
        ours = partial(measure, workload, frame)
        sides = {"shared memory": partial(ours, True), "peer": partial(peer.measure, workload)}
        if options.tcp:
            sides["TCP"] = partial(ours, False)
        if options.compile:
            sides["compiled"] = partial(peer.measure, workload, compiled=True)
        results = alternated(sides, options.rounds)
    peers = [results.pop(side) for side in ("peer", "compiled") if side in results]
    theirs = max(peers, key=lambda rounds: median(each.rows_a_second for each in rounds))
    return {
        transport: report(f"{workload.network} | {transport}", mine, theirs)
        for transport, mine in results.items()
    }


def report(title, *sides):
    ours, theirs = ([each.rows_a_second for each in side] for side in sides)
    ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
    memory = [max(each.worker_megabytes for each in side) for side in sides]
    print(
        f"| {title} | {median(ours):,.0f} | {median(theirs):,.0f} "
        f"| {median(ratios):.2f} | {min(ratios):.2f} to {max(ratios):.2f} "
        f"| {memory[0]:,.0f} | {memory[1]:,.0f} |",
        flush=True,
    )
    return median(ratios)


def start_spark(reuse_workers=False):
    spark = (
        SparkSession.builder.master(f"local[{WORKERS}]")
        .config("spark.driver.memory", "2g")
        .config("spark.driver.host", "127.0.0.1")
        .config("spark.ui.enabled", "false")
        .config("spark.ui.showConsoleProgress", "false")
        .config("spark.python.worker.reuse", reuse_workers)  # which adds up the fits' peaks
        .getOrCreate()
    )
    spark.sparkContext.setLogLevel("ERROR")
    logging.disable(logging.INFO)  # TorchDistributor's lines would break up the table.
    return spark


def main():
    workloads = {each.network: each for each in (*REFERENCE, *LARGER, *UNTUNED)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--networks", nargs="+", choices=workloads, default=networks.NAMES)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--tcp", action="store_true", help="also with shared memory off")
    parser.add_argument("--compile", action="store_true", help="also the peer under torch.compile")
    parser.add_argument("--avx2", action="store_true", help="force both sides down to AVX2")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("expected at least 1 round")
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:WORKERS])  # the driver gets no more
    os.environ.update(ENVIRONMENT | (AVX2 if options.avx2 else {}))

    with start_spark() as spark:
        print(f"\n{instruction_set()}, {options.rounds} rounds\n")
        print("| network | exchange | rows/s | peer's | ratio | range | worker MB | peer's |")
        print("|---|---|--:|--:|--:|--:|--:|--:|")
        lines = [compare(spark, workloads[name], options) for name in options.networks]
    print()
    for transport in lines[0]:
        ratios = [line[transport] for line in lines]
        print(f"{transport}: geometric mean {geometric_mean(ratios):.2f}, lowest {min(ratios):.2f}")


if __name__ == "__main__":
    main()
