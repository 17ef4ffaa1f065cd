"""Embeddings and recurrent layers through Spark, beside TorchDistributor with DDP. Linux only.

Both sides get local[2], one thread a worker, Adam and float32, on random ids. The peer runs with
sparse and with dense gradients, and its faster run counts. Every sequence has the full length, so
the peer needs no packing and skipping padding gains us nothing. Sides alternate, and a ratio is
the median of its rounds' ratios.
"""

import argparse
import os
import tempfile
import time
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np

import sparkdl
from benchmarks.training import ENVIRONMENT, start_spark
from benchmarks.workload import WORKERS
from sparkdl import optim, zoo
from sparkdl.engine.cpu import instruction_set
from sparkdl.job.demo.images import write_parquet

ITEMS, FACTORS, HIDDEN_LAYERS = 10_000, 32, (64, 32)
LENGTH, WORD_WIDTH, STATE_WIDTH = 64, 64, 128


@dataclass(frozen=True)
class Task:
    """Collaborative filtering, or with `text` the LSTM classifier. `ids` is the users or words."""

    text: bool
    ids: int
    batch_size: int
    steps: int

    @property
    def warm_up(self):
        return max(1, self.steps // 5)

    def rows_a_second(self, seconds_after_warm_up):
        return (self.steps - self.warm_up) * self.batch_size / seconds_after_warm_up

    def shard(self, rank):
        random, rows = np.random.default_rng(rank), self.steps * self.batch_size // WORKERS
        ends = [self.ids] * LENGTH if self.text else [self.ids, ITEMS]
        return random.integers(1, ends, (rows, len(ends))), random.integers(2, size=rows)

    def model(self):
        if self.text:
            widths = WORD_WIDTH, STATE_WIDTH
            network = zoo.text_classifier(self.ids, 1, *widths, bidirectional=False, sparse=True)
            return sparkdl.Model(network, (LENGTH,))
        sizes = self.ids, ITEMS, FACTORS, HIDDEN_LAYERS
        return sparkdl.Model(zoo.neural_collaborative_filtering(*sizes, sparse=True), (2,))


def measure(spark, task):
    times = []
    with tempfile.TemporaryDirectory() as folder:
        for rank in range(WORKERS):
            ids, labels = task.shard(rank)
            write_parquet(Path(folder, f"{rank}.parquet"), features=ids, label=labels)
        sparkdl.fit(
            task.model(),
            spark.read.parquet(folder),
            loss="bce_with_logits",
            optimizer=optim.Adam(),
            batch_size=task.batch_size,
            epochs=1,
            workers=WORKERS,
            on_step=lambda record: times.append(time.perf_counter()),
            progress=False,
        )
    return task.rows_a_second(times[-1] - times[task.warm_up - 1])


def compare(title, first, second, rounds):
    speeds = {first: [], second: []}
    for turn in range(rounds):
        for side in (second, first) if turn % 2 else (first, second):
            speeds[side].append(side())
    ratios = [a / b for a, b in zip(*speeds.values(), strict=True)]
    print(
        f"| {title} | {median(speeds[first]):,.0f} | {median(speeds[second]):,.0f} "
        f"| {median(ratios):.2f} | {min(ratios):.2f} to {max(ratios):.2f} |",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=100, help="ten times as many for filtering")
    options = parser.parse_args()
    if options.rounds < 1 or options.steps < 2:
        parser.error("expected at least 1 round and 2 steps")
    os.environ.update(ENVIRONMENT)
    from benchmarks import sequences_peer  # PyTorch reads the environment when it is imported.

    filtering = Task(text=False, ids=50_000, batch_size=1024, steps=10 * options.steps)
    text = Task(text=True, ids=20_000, batch_size=128, steps=options.steps)
    with start_spark() as spark:
        ours, peer = partial(partial, measure, spark), partial(partial, sequences_peer.measure)
        comparisons = {
            "50,000 users, 5 million": (ours(filtering), ours(replace(filtering, ids=5_000_000))),
            "filtering: ours, the peer": (ours(filtering), peer(filtering)),
            "LSTM: ours, the peer": (ours(text), peer(text)),
        }
        print(f"\n{instruction_set()}, {options.rounds} rounds\n")
        print("| sides | first's rows/s | second's rows/s | ratio | range |\n|---|--:|--:|--:|--:|")
        for title, sides in comparisons.items():
            compare(title, *sides, options.rounds)


if __name__ == "__main__":
    main()
