"""What recording a run costs lenet: training in a process, with and without a run directory.

A shared machine's speed drifts by more than the cost, so the two processes take turns of a tenth
of a second, each stopped while the other runs. The recorder's timers go on meanwhile, which
doubles its chores for each step: the figure errs against it. Each side is timed from its second
epoch on, and writes a checkpoint each epoch. Exits with 1 if the median cost is 3% or more.
"""

import argparse
import multiprocessing
import os
import signal
import sys
import tempfile
import time
from statistics import median

import numpy as np

import sparkdl
from sparkdl import optim, zoo
from sparkdl.job.recording.recorder import RunRecorder
from sparkdl.job.run_directory import RunDirectory
from sparkdl.training.inputs.arrays import as_table
from sparkdl.training.inputs.fields import Columns

TARGET = 0.03
BATCH_SIZE = 128
STEPS_AN_EPOCH = 400
TURN = 0.1  # seconds


def train(recorded, marks):
    """Notes in `marks` when each epoch ended."""
    random, rows = np.random.default_rng(0), STEPS_AN_EPOCH * BATCH_SIZE
    data = random.random((rows, 1, 28, 28), np.float32), random.integers(10, size=rows)
    model = sparkdl.Model(zoo.lenet(), input_shape=data[0].shape[1:])
    table = as_table("data", data, Columns([("features",)], [("label",)], ()))

    def on_epoch(record):
        marks[record.epoch - 1] = time.monotonic()

    arguments = {
        "optimizer": optim.SGD(lr=0.01, momentum=0.9),
        "batch_size": BATCH_SIZE,
        "epochs": len(marks),
        "progress": False,
        "on_epoch": on_epoch,
    }
    with tempfile.TemporaryDirectory() as folder:
        if recorded:
            with RunRecorder(RunDirectory(folder), {}) as recorder:
                recorder.train(model, table, **arguments)
        else:
            sparkdl.fit(model, table, checkpoint_dir=folder, **arguments)


class Side:
    def __init__(self, recorded, epochs):
        context = multiprocessing.get_context("spawn")
        self._marks, self._turns = context.RawArray("d", epochs + 1), []
        self.process = context.Process(target=train, args=(recorded, self._marks))
        self.process.start()
        os.kill(self.process.pid, signal.SIGSTOP)

    def take_turn(self):
        start = time.monotonic()
        os.kill(self.process.pid, signal.SIGCONT)
        time.sleep(TURN)
        os.kill(self.process.pid, signal.SIGSTOP)
        self._turns.append((start, time.monotonic()))

    def seconds_a_step(self):
        if self.process.exitcode:
            raise RuntimeError(f"training ended with code {self.process.exitcode}")
        timed = np.diff(np.clip(self._turns, self._marks[0], self._marks[-1])).sum()
        return timed / ((len(self._marks) - 1) * STEPS_AN_EPOCH)


def measure(epochs):
    sides = [Side(recorded, epochs) for recorded in (False, True)]
    try:
        while running := [side for side in sides if side.process.is_alive()]:
            for side in running:
                side.take_turn()
    finally:
        for side in sides:
            side.process.kill()
    return [side.seconds_a_step() for side in sides]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=5)
    parser.add_argument("--epochs", type=int, default=8, help=f"of {STEPS_AN_EPOCH} steps each")
    options = parser.parse_args()

    costs = []
    for _ in range(options.pairs):
        plain, recorded = measure(options.epochs)
        costs.append(1 - plain / recorded)
        print(
            f"{1000 * plain:.3f} ms a step plain, {1000 * recorded:.3f} recorded: "
            f"cost {costs[-1]:+.1%}",
            flush=True,
        )
    print(f"median cost {median(costs):+.1%}, target under {TARGET:.0%}")
    return int(median(costs) >= TARGET)


if __name__ == "__main__":
    sys.exit(main())
