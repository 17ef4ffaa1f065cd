"""What recording a run costs lenet: training in this process, with and without a run directory.

The two alternate, and each is timed from its second epoch on. Both write a checkpoint each epoch.
Exits with 1 if the median cost is 3% or more.
"""

import argparse
import sys
import tempfile
import threading
import time
from statistics import median

import numpy as np

import sparkdl
from sparkdl import optim, zoo
from sparkdl.job.recording.recorder import Recorder
from sparkdl.job.run_directory import RunDirectory
from sparkdl.training.arrays import as_table
from sparkdl.training.fields import Columns

TARGET = 0.03
BATCH_SIZE = 128
STEPS_AN_EPOCH = 400


def measure(data, epochs, recorded):
    """Seconds a step, and the share of the time for which the recorder's threads ran."""
    model = sparkdl.Model(zoo.lenet(), input_shape=data[0].shape[1:])
    table = as_table("data", data, Columns([("features",)], [("label",)], ()))
    marks = []
    arguments = {
        "optimizer": optim.SGD(lr=0.01, momentum=0.9),
        "batch_size": BATCH_SIZE,
        "epochs": epochs + 1,
        "progress": False,
        "on_epoch": lambda _: marks.append((time.perf_counter(), _recorder_seconds())),
    }
    with tempfile.TemporaryDirectory() as folder:
        if recorded:
            with Recorder(RunDirectory(folder), {}) as recorder:
                recorder.train(model, table, **arguments)
        else:
            sparkdl.fit(model, table, checkpoint_dir=folder, **arguments)
    elapsed, busy = np.subtract(marks[-1], marks[0])
    return elapsed / (epochs * STEPS_AN_EPOCH), busy / elapsed


def _recorder_seconds():
    threads = [each for each in threading.enumerate() if each.name == "sparkdl-recorder"]
    return sum(time.clock_gettime(time.pthread_getcpuclockid(each.ident)) for each in threads)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=5)
    parser.add_argument("--epochs", type=int, default=25, help=f"of {STEPS_AN_EPOCH} steps each")
    options = parser.parse_args()

    random, rows = np.random.default_rng(0), STEPS_AN_EPOCH * BATCH_SIZE
    data = random.random((rows, 1, 28, 28), np.float32), random.integers(10, size=rows)
    costs = []
    for pair in range(options.pairs):
        order = (False, True) if pair % 2 else (True, False)
        measured = {recorded: measure(data, options.epochs, recorded) for recorded in order}
        (plain, _), (recorded, busy) = measured[False], measured[True]
        costs.append(1 - plain / recorded)
        print(
            f"{1000 * plain:.3f} ms a step plain, {1000 * recorded:.3f} recorded: "
            f"cost {costs[-1]:+.1%}; the recorder's threads ran for {busy:.2%} of the time",
            flush=True,
        )
    print(f"median cost {median(costs):+.1%}, target under {TARGET:.0%}")
    return int(median(costs) >= TARGET)


if __name__ == "__main__":
    sys.exit(main())
