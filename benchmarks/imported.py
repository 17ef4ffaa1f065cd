"""PyTorch modules trained through `from_torch` on Spark, beside the same under TorchDistributor.

    python -m benchmarks.imported [--rounds 3] [NAME ...]
    python -m benchmarks.imported --native

The method is that of benchmarks/training.py. With `--native`, the reference networks are imported,
and set against the same written with `sparkdl.nn`, in this process on one thread.
"""

import argparse
import os
import time
from functools import partial
from statistics import geometric_mean, median

import numpy as np
import pyarrow as pa
import torch
from pyspark.ml.torch.distributor import TorchDistributor

import sparkdl
from benchmarks import networks, training
from benchmarks.builds import fastest_step
from benchmarks.imported_workloads import WORKLOADS
from benchmarks.workload import REFERENCE, WORKERS, Measurement, peak_megabytes
from sparkdl.engine.cpu import instruction_set
from tests.pytorch.comparison import arrays, call

WARM_UP = 2  # steps before the clock starts


def rows_a_second(work, seconds):
    return (work.steps - WARM_UP) * work.rows * WORKERS / seconds


def train_in_pytorch(name):
    """At its best, as benchmarks/peer.py is. Only images gain from channels-last."""
    work = WORKLOADS[name]
    torch.set_num_threads(1)
    torch.distributed.init_process_group("gloo")
    inputs, label = work.draw(work.rows)
    if isinstance(inputs, tuple) and inputs[0].ndim == 4:
        inputs = (inputs[0].to(memory_format=torch.channels_last),)
    module = torch.nn.parallel.DistributedDataParallel(
        work.build().to(memory_format=torch.channels_last),
        gradient_as_bucket_view=not work.sparse,
        forward_sync_buffers=False,
    )
    optimizer = work.optimizer(torch.optim, module.parameters(), fused=True)
    for step in range(work.steps):
        if step == WARM_UP:
            start = time.perf_counter()
        optimizer.zero_grad()
        outputs = call(module, inputs)
        work.loss(outputs if outputs[1:] else outputs[0], label).backward()
        optimizer.step()
    seconds = time.perf_counter() - start
    torch.distributed.destroy_process_group()
    return Measurement(rows_a_second(work, seconds), peak_megabytes())


def train_here(work, model, frame):
    times, peaks = [], []

    def on_step(record):
        times.append(time.perf_counter())
        if record.step == work.steps:
            peaks.extend(map(peak_megabytes, training.spark_python_processes()))

    sparkdl.fit(
        model,
        frame,
        sparkdl.losses.from_torch(work.loss),
        work.optimizer(sparkdl.optim),
        batch_size=work.rows * WORKERS,
        epochs=work.steps,
        features=frame.columns[:-1],
        label=frame.columns[-1],
        workers=WORKERS,
        on_step=on_step,
        progress=False,
    )
    return Measurement(rows_a_second(work, times[-1] - times[WARM_UP - 1]), max(peaks))


def nested(array):
    """As Arrow's lists, so that a label keeps its shape."""
    column = pa.array(array.ravel())
    for size in array.shape[:0:-1]:
        column = pa.ListArray.from_arrays(np.arange(0, len(column) + 1, size), column)
    return column


def compare(spark, name, rounds):
    work = WORKLOADS[name]
    inputs, label = work.draw(work.rows * WORKERS)
    columns = [*map(nested, [*arrays(inputs), label.numpy()])]
    frame = spark.createDataFrame(pa.table({f"c{i}": x for i, x in enumerate(columns)}))
    model = sparkdl.from_torch(module := work.build(), inputs)
    parameters = sum(each.numel() for each in module.parameters()) / 1e6
    distributor = TorchDistributor(num_processes=WORKERS, local_mode=False, use_gpu=False)
    sides = (
        partial(train_here, work, model, frame),
        partial(distributor.run, train_in_pytorch, name),
    )
    results = [], []
    for turn in range(rounds):
        for side in (1, 0) if turn % 2 else (0, 1):
            results[side].append(sides[side]())
    return training.report(f"{name} | {parameters:.1f}", *results)


def beside_native(turns=41):
    for work in REFERENCE:
        example = torch.zeros(1, *work.input_shape)
        imported = sparkdl.from_torch(networks.build(work.network, torch.nn), example)
        native = sparkdl.Model(networks.build(work.network, sparkdl.nn), work.input_shape)
        ratios = [fastest_step(imported, work) / fastest_step(native, work) for _ in range(turns)]
        print(f"{work.network:<12} imported over native, in time: {median(ratios):.3f}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--native", action="store_true")
    options = parser.parse_args()
    os.environ.update(training.ENVIRONMENT)
    if options.native:
        return beside_native()
    with training.start_spark() as spark:
        print(f"\n{instruction_set()}, {options.rounds} rounds\n")
        print("| module | millions | rows/s | peer's | ratio | range | worker MB | peer's |")
        ratios = [compare(spark, name, options.rounds) for name in options.names]
    return print(f"geometric mean {geometric_mean(ratios):.2f}, lowest {min(ratios):.2f}")


if __name__ == "__main__":
    main()
