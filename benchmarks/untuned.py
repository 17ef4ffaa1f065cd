"""Networks that nobody tuned for, beside the faster of eager PyTorch and `torch.compile`.

    python -m benchmarks.untuned [--rounds 3] [--driver] [NAME ...]

Each is first trained in this process on one thread, by both ways of running PyTorch. The faster way
is then the peer under TorchDistributor, and our workers use TCP, by the method of
benchmarks/training.py. "Products" is eager PyTorch's share of time in matrix products.
`--driver` gives the peak memory of our driver instead, from a new process for each network.
"""

import argparse
import os
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from statistics import geometric_mean, median

import torch

import sparkdl
from benchmarks import imported, training
from benchmarks.untuned_workloads import WORKLOADS
from benchmarks.workload import peak_megabytes
from sparkdl.engine.cpu import instruction_set
from tests.pytorch.comparison import arrays

PRODUCTS = {"aten::mm", "aten::addmm", "aten::bmm", "aten::baddbmm"}


def seconds_here(work, model):
    inputs, label = work.draw(work.rows)
    ends = []
    sparkdl.fit(
        model,
        ([*arrays(inputs)], label.numpy()),
        sparkdl.losses.from_torch(work.loss),
        work.optimizer(sparkdl.optim),
        batch_size=work.rows,
        epochs=work.steps,
        on_step=lambda _: ends.append(time.perf_counter()),
        progress=False,
    )
    return ends[-1] - ends[imported.WARM_UP - 1]


def share_of_products(work, module):
    with torch.profiler.profile() as profile:
        imported.seconds_in_pytorch(work, module, steps=imported.WARM_UP + 1)
    times = {each.key: each.self_cpu_time_total for each in profile.key_averages()}
    return sum(times.get(name, 0) for name in PRODUCTS) / sum(times.values())


def in_process(work, rounds):
    """Our speed over the faster peer's, whether that is compiled, and the share of products."""
    torch.compiler.reset()
    module = imported.peer_module(work)
    sides = {
        "ours": partial(seconds_here, work, imported.our_model(work)),
        "eager": partial(imported.seconds_in_pytorch, work, module),
        "compiled": partial(imported.seconds_in_pytorch, work, torch.compile(module)),
    }
    times = training.alternated(sides, rounds)
    peer = min("eager", "compiled", key=lambda side: median(times[side]))
    ratio = median(a / b for a, b in zip(times[peer], times["ours"], strict=True))
    return ratio, peer, share_of_products(work, module)


def driver_megabytes(name):
    """Of the Python process, which has PyTorch loaded."""
    with training.start_spark() as spark:
        work = WORKLOADS[name]
        imported.train_here(work, imported.our_model(work), imported.batch_of(spark, work), True)
    return peak_megabytes()


def measure_drivers(options):
    for name in options.names:
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            print(f"| {name} | {pool.submit(driver_megabytes, name).result():,.0f} |", flush=True)


def measure_speed(options):
    torch.set_num_threads(1)
    ratios = {"in process": [], "over TCP": []}
    with training.start_spark() as spark:
        print(f"\n{instruction_set()}, {options.rounds} rounds\n")
        print(f"| network | products | peer | in process | {imported.HEADING}")
        for name in options.names:
            ratio, peer, share = in_process(work := WORKLOADS[name], options.rounds)
            title = f"{name} | {share:.0%} | {peer} | {ratio:.2f}"
            ratios["in process"].append(ratio)
            ratios["over TCP"].append(
                imported.compare(spark, title, work, options.rounds, peer == "compiled", tcp=True)
            )
    for way, found in ratios.items():
        print(f"{way}: geometric mean {geometric_mean(found):.2f}, lowest {min(found):.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--driver", action="store_true")
    options = parser.parse_args()
    os.environ.update(training.ENVIRONMENT)
    (measure_drivers if options.driver else measure_speed)(options)


if __name__ == "__main__":
    main()
