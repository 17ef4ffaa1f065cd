"""Training cnn through Spark on more rows than fit in memory. Linux only.

spill  one worker with a shard of five times `shard_memory`, beside one whose shard fits.
scale  two workers on Fashion-MNIST, and on ten times its rows. In local mode the JVM is the
       executor too, so the driver's memory is that of its Python process.
"""

import argparse
import math
import os
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import sparkdl
from benchmarks import networks
from benchmarks.training import ENVIRONMENT, spark_python_processes, start_spark
from benchmarks.workload import BATCH_SIZE, peak_megabytes
from sparkdl import nn
from sparkdl.job.demo.images import fashion_mnist, write_parquet

WARM_UP = 20  # steps
ALLOWANCE = 300  # MB, beside shard_memory and the plan


@dataclass
class Run:
    first_step: float = 0  # seconds
    rows_a_second: float = 0
    worker_megabytes: float = 0  # peak resident memory, mapped pages included
    driver_megabytes: float = 0


class Enough(Exception):
    pass


def measure(frame, steps, workers, shard_memory):
    run, times = Run(), [time.perf_counter()]

    def on_step(record):
        times.append(time.perf_counter())
        if record.step == WARM_UP + steps:
            run.worker_megabytes = max(map(peak_megabytes, spark_python_processes()))
            raise Enough

    Path("/proc/self/clear_refs").write_text("5")  # forgets this process's peak so far
    network = nn.Sequential(nn.Rescale(1 / 255), networks.build("cnn", nn))
    with suppress(Enough):
        sparkdl.fit(
            sparkdl.Model(network, networks.INPUT_SHAPE),
            frame,
            batch_size=BATCH_SIZE,
            epochs=WARM_UP + steps,
            workers=workers,
            on_step=on_step,
            progress=False,
            cluster=sparkdl.Cluster(shard_memory=shard_memory),
        )
    run.first_step, run.driver_megabytes = times[1] - times[0], peak_megabytes()
    run.rows_a_second = steps * BATCH_SIZE / (times[-1] - times[WARM_UP])
    return run


def copies(spark, folder, pixels, labels, count):
    """Frames of one copy of the rows and of `count`. Each copy is shifted, so no rows are equal."""
    paths = [Path(folder, f"{i}.parquet") for i in range(count)]
    for i, path in enumerate(paths):
        write_parquet(path, features=np.roll(pixels, i), label=labels)
    return spark.read.parquet(str(paths[0])), spark.read.parquet(folder)


def spill(spark, folder, pixels, labels, options):
    memory, pixels = options.shard_memory * 2**20, pixels.astype(np.float32)
    count = math.ceil(5 * memory / pixels.nbytes)
    small, large = copies(spark, folder, pixels, labels, count)
    held = measure(small, options.steps, 1, 2 * pixels.nbytes)
    spilled = measure(large, options.steps, 1, memory)
    print(
        f"A shard of {count * pixels.nbytes / memory:.1f} times {options.shard_memory} MiB: "
        f"{spilled.rows_a_second:,.0f} rows/s, and {held.rows_a_second:,.0f} in memory: "
        f"{spilled.rows_a_second / held.rows_a_second:.0%} (target 70%)\n"
        f"The worker's peak: {spilled.worker_megabytes:,.0f} MB "
        f"(target {memory / 1e6 + ALLOWANCE:,.0f} and the plan)"
    )


def scale(spark, folder, pixels, labels, options):
    small, large = copies(spark, folder, pixels, labels, 10)
    # The first fit pays for the JVM's warming up, which would flatter the ratio.
    _, once, tenfold = (
        measure(frame, 1, 2, options.shard_memory * 2**20) for frame in (small, small, large)
    )
    print(
        f"The first step of {len(labels):,} rows: {once.first_step:.1f} s; of ten times as many: "
        f"{tenfold.first_step:.1f} s, {tenfold.first_step / once.first_step:.1f}-fold (target 12)\n"
        f"The driver's peak: {once.driver_megabytes:,.0f} MB and {tenfold.driver_megabytes:,.0f} MB"
    )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("comparison", choices=["spill", "scale"])
    parser.add_argument("--rows", type=int, default=60_000, help="of one copy")
    parser.add_argument("--shard-memory", type=int, default=256, help="MiB")
    parser.add_argument("--steps", type=int, default=400, help="that are timed")
    parser.add_argument("--data", type=Path, help="a folder with the four files of Fashion-MNIST")
    options = parser.parse_args()
    os.environ.update(ENVIRONMENT)

    pixels, labels = (each[: options.rows] for each in fashion_mnist(options.data)["train"])
    compare = spill if options.comparison == "spill" else scale
    with tempfile.TemporaryDirectory() as folder, start_spark() as spark:
        compare(spark, folder, pixels, labels, options)


if __name__ == "__main__":
    main()
