"""`init`, `train` and `predict` on a CSV file of 1,000 rows, in process and on Spark in turn."""

import argparse
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd

ROWS = 1000
LINES = ["init rows.csv", "train train.toml", "predict train.toml rows.csv scored.csv"]
WAYS = {"in process": [], "on Spark": ["--master", "local[2]"]}


def table():
    """Eight columns of numbers with gaps, three of categories and one of dates."""
    random = np.random.default_rng(0)
    numbers = random.normal(size=(ROWS, 8)).round(3)
    columns = {"label": np.where(numbers[:, :3].sum(1) > random.normal(size=ROWS), "yes", "no")}
    numbers[random.random(numbers.shape) < 0.05] = np.nan
    columns |= {f"number {i}": each for i, each in enumerate(numbers.T)}
    columns |= {f"word {n}": [f"w{i}" for i in random.integers(n, size=ROWS)] for n in (3, 10, 50)}
    return pd.DataFrame(
        columns
        | {"day": np.datetime64("2024") + np.timedelta64(1, "D") * random.integers(700, size=ROWS)}
    )


def seconds(options):
    with tempfile.TemporaryDirectory() as folder:
        table().to_csv(Path(folder, "rows.csv"), index=False)
        for line in LINES:
            start = time.perf_counter()
            command = [sys.executable, "-m", "sparkdl.job", *shlex.split(line), *options]
            subprocess.run(command, cwd=folder, check=True, capture_output=True)
            yield time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    times = {way: [] for way in WAYS}
    for _ in range(parser.parse_args().rounds):
        for way, options in WAYS.items():
            times[way].append([*seconds(options)])
    print("| | init, s | train | predict | together |\n|---|--:|--:|--:|--:|")
    for way, rounds in times.items():
        medians = [*map(median, zip(*rounds, strict=True)), median(map(sum, rounds))]
        print(f"| {way} |", " | ".join(f"{each:.1f}" for each in medians), "|")


if __name__ == "__main__":
    main()
