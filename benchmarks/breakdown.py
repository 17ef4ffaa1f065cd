"""Where a step's time goes: its phases through Spark, and within compute, its kinds of kernel."""

import os
import time
from collections import Counter

import numpy as np

import sparkdl
from benchmarks.training import ENVIRONMENT, network, rows_of, start_spark, train
from benchmarks.workload import REFERENCE, WORKERS
from sparkdl.model.passes import Passes
from sparkdl.training.state import PHASES

KINDS = {  # how their kernels' names begin
    "products": ("conv", "depthwise", "matmul"),
    "batch norm": ("batch_norm", "moments"),
    "rest": ("",),
}
REPEATS = 10


def phase_seconds(spark, workload):
    """Of the last epoch, by which the plans are made."""
    with rows_of(spark, workload) as frame:
        last = train(workload, frame, epochs=workload.epochs + 1).epochs[-1]
    return Counter({phase: last[f"{phase}_seconds"] for phase in PHASES})


def kernel_seconds(workload):
    """Each call's best time on one thread, when the calls run in their usual order."""
    model = sparkdl.Model(network(workload.network), workload.input_shape)
    shape = (workload.batch_size // WORKERS, *workload.input_shape)
    plan = Passes(model._state, threads=1).runner.differentiation([shape], track_inputs=False)
    for view in plan.given:
        plan.binding.array(view)[...] = np.random.default_rng(0).random(view.shape)
    calls = [*plan.forward_calls, *plan.backward_calls]
    runs = [plan.binding.compile([call]) for call in calls]
    times = np.min([[_timed(run) for run in runs] for _ in range(REPEATS)], axis=0)
    seconds = Counter(dict.fromkeys(KINDS, 0))
    for call, taken in zip(calls, times, strict=True):
        seconds[next(kind for kind in KINDS if str(call.target).startswith(KINDS[kind]))] += taken
    return seconds


def _timed(run):
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def main():
    os.environ.update(ENVIRONMENT)
    with start_spark() as spark:
        print(f"\n| network | {' | '.join([*PHASES, *KINDS])} |\n|---|{'--:|' * 7}")
        for workload in REFERENCE:
            groups = phase_seconds(spark, workload), kernel_seconds(workload)
            shares = [f"{each / group.total():.0%}" for group in groups for each in group.values()]
            print(f"| {workload.network} | {' | '.join(shares)} |", flush=True)


if __name__ == "__main__":
    main()
