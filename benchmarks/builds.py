"""A training step in this checkout, beside the same step in another that is built.

    git worktree add ../earlier 29938bb && make -C ../earlier ready-for-test
    python -m benchmarks.builds ../earlier [--turns 61] [NETWORK ...]

One thread, float32, a worker's 64 rows of the reference batch, through `fit` in this process. Each
build has its own process, and they take turns. A turn's figure is its fastest step in CPU time,
and a network's is the median of the turns' ratios.
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np

import sparkdl
from benchmarks import networks, workload

WORKLOADS = {each.network: each for each in workload.REFERENCE + workload.UNTUNED}
STEPS = 8


def fastest_step(model, work):
    rows, ends = work.batch_size // workload.WORKERS, []
    images, labels = (each[: STEPS * rows] for each in work.shard(0))
    sparkdl.fit(
        model,
        (images, images if work.reconstructs else labels),
        "mse" if work.reconstructs else "cross_entropy",
        batch_size=rows,
        epochs=max(1, work.epochs // 4),
        on_step=lambda _: ends.append(time.process_time()),
        progress=False,
    )
    return np.diff(ends).min()


def serve():
    """Answers each network's name with the seconds of its fastest step."""
    for name in map(str.strip, sys.stdin):
        model = sparkdl.Model(networks.build(name, sparkdl.nn), WORKLOADS[name].input_shape)
        print(fastest_step(model, WORKLOADS[name]), flush=True)


def started(checkout):
    environment = os.environ | {"PYTHONPATH": str(checkout), "OMP_NUM_THREADS": "1"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen([sys.executable, __file__], env=environment, text=True, **pipes)


def step_seconds(process, name):
    print(name, file=process.stdin, flush=True)
    return float(process.stdout.readline())


def in_turn(processes, name, direction):
    return [step_seconds(each, name) for each in processes[::direction]][::direction]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("networks", nargs="*", default=networks.NAMES)
    parser.add_argument("--turns", type=int, default=61)
    given = parser.parse_intermixed_args()
    with ExitStack() as stack:
        checkouts = Path(__file__).parents[1], given.checkout.resolve()
        both = [stack.enter_context(started(each)) for each in checkouts]
        print(f"{'network':<12} {'here, ms':>9} {'there, ms':>9} {'time ratio':>10}")
        for name in given.networks:
            turns = [in_turn(both, name, -1 if i % 2 else 1) for i in range(given.turns)]
            ours, theirs = 1000 * np.min(turns, axis=0)
            ratio = statistics.median(a / b for a, b in turns)
            print(f"{name:<12} {ours:9.2f} {theirs:9.2f} {ratio:10.3f}", flush=True)


if __name__ == "__main__":
    main() if __spec__ else serve()
