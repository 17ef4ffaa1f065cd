"""The time from `fit` to its first step, through Spark, for many rows and for many columns.

    python -m benchmarks.first_step [--rounds 3] [CASE ...]

The cases take turns in one session, after a small fit that warms it up. Each reads a Parquet file.
CPU time is that of the whole machine, so run nothing else. Linux only.
"""

import argparse
import os
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from statistics import median

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import sparkdl
from benchmarks.memory import Enough
from benchmarks.training import ENVIRONMENT, start_spark

CASES = {  # rows, values in a row, and whether each value has a column
    "warm_up": (10_000, 16, False),
    "rows": (3_000_000, 16, False),
    "array": (5_000, 2_000, False),
    "columns": (5_000, 2_000, True),
}


def write(path, rows, width, apart):
    values = np.random.default_rng(0).random((rows, width), np.float32)
    if apart:
        columns = {f"x{i}": column for i, column in enumerate(values.T)}
    else:
        columns = {"x": pa.ListArray.from_arrays(np.arange(rows + 1) * width, values.ravel())}
    pq.write_table(pa.table(columns | {"label": np.arange(rows) % 2}), path, 250_000)


def clocks():
    user, nice, system = map(int, Path("/proc/stat").read_text().split()[1:4])
    return np.array([time.perf_counter(), (user + nice + system) / os.sysconf("SC_CLK_TCK")])


def first_step(frame, width):
    model, times = sparkdl.Model(sparkdl.nn.Linear(width, 2), (width,)), [clocks()]

    def on_step(record):
        times.append(clocks())
        raise Enough

    with suppress(Enough):
        sparkdl.fit(model, frame, features=frame.columns[:-1], on_step=on_step, progress=False)
    return times[1] - times[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES)[1:])
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    os.environ.update(ENVIRONMENT)
    times = {name: [] for name in ("warm_up", *options.cases)}
    with tempfile.TemporaryDirectory() as folder, start_spark(reuse_workers=True) as spark:
        for name in times:
            write(Path(folder, name), *CASES[name])
        for name in ["warm_up", *options.cases * options.rounds]:
            times[name].append(first_step(spark.read.parquet(f"{folder}/{name}"), CASES[name][1]))
    print("| case | first round, s | median, s | median CPU time, s |")
    for name in options.cases:
        wall, cpu = zip(*times[name], strict=True)
        print(f"| {name} | {wall[0]:.1f} | {median(wall):.1f} | {median(cpu):.1f} |")


if __name__ == "__main__":
    main()
