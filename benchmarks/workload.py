"""What both sides of the training benchmark are given, and what each reports."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.networks import CLASSES, INPUT_SHAPE

WORKERS = 2
BATCH_SIZE = 128
SGD = {"lr": 0.01, "momentum": 0.9}


@dataclass(frozen=True)
class Workload:
    network: str
    steps_an_epoch: int
    epochs: int

    @property
    def steps(self):
        return self.steps_an_epoch * self.epochs

    @property
    def warm_up(self):
        """The steps before the clock starts."""
        return max(1, self.steps // 5)

    @property
    def reconstructs(self):
        return self.network == "autoencoder"

    def rows_a_second(self, seconds_after_warm_up):
        return (self.steps - self.warm_up) * BATCH_SIZE / seconds_after_warm_up


@dataclass(frozen=True)
class Measurement:
    rows_a_second: float
    worker_megabytes: float  # the largest worker's peak resident memory


def shard(steps_an_epoch, rank):
    """One worker's random images and labels. No kernel's speed depends on the values."""
    random = np.random.default_rng(rank)
    rows = steps_an_epoch * BATCH_SIZE // WORKERS
    return random.random((rows, *INPUT_SHAPE), np.float32), random.integers(CLASSES, size=rows)


def peak_megabytes(process="self"):
    status = Path(f"/proc/{process}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024 / 1e6
