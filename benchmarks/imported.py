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
HEADING = "millions | rows/s | peer's | ratio | range | worker MB | peer's |"


def rows_a_second(work, seconds):
    return (work.steps - WARM_UP) * work.rows * WORKERS / seconds


def peer_module(work):
    return work.build().to(memory_format=torch.channels_last)


def our_model(work):
    inputs = work.draw(2)[0]
    if work.native:
        return sparkdl.Model(work.native(sparkdl.nn, sparkdl.ops), inputs[0].shape[1:])
    return sparkdl.from_torch(work.build(), inputs)


def seconds_in_pytorch(work, module, steps=None):
    """At its best, as benchmarks/peer.py is. Only images gain from channels-last."""
    inputs, label = work.draw(work.rows)
    if isinstance(inputs, tuple) and inputs[0].ndim == 4:
        inputs = (inputs[0].to(memory_format=torch.channels_last),)
    optimizer = work.optimizer(torch.optim, module.parameters(), fused=True)
    for step in range(steps or work.steps):
        if step == WARM_UP:
            start = time.perf_counter()
        optimizer.zero_grad()
        outputs = call(module, inputs)
        work.loss(outputs if outputs[1:] else outputs[0], label).backward()
        optimizer.step()
    return time.perf_counter() - start


def train_in_pytorch(work, compiled):
    torch.set_num_threads(1)
    torch.distributed.init_process_group("gloo")
    module = torch.nn.parallel.DistributedDataParallel(
        torch.compile(peer_module(work)) if compiled else peer_module(work),
        gradient_as_bucket_view=not work.sparse,
        forward_sync_buffers=False,
    )
    seconds = seconds_in_pytorch(work, module)
    torch.distributed.destroy_process_group()
    return Measurement(rows_a_second(work, seconds), peak_megabytes())


def train_here(work, model, frame, tcp):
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
        cluster=sparkdl.Cluster(shared_memory=not tcp),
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


def batch_of(spark, work):
    inputs, label = work.draw(work.rows * WORKERS)
    columns = [*map(nested, [*arrays(inputs), label.numpy()])]
    return spark.createDataFrame(pa.table({f"c{i}": x for i, x in enumerate(columns)}))


def compare(spark, title, work, rounds, compiled=False, tcp=False):
    parameters = sum(each.numel() for each in work.build().parameters()) / 1e6
    distributor = TorchDistributor(num_processes=WORKERS, local_mode=False, use_gpu=False)
    sides = {
        "ours": partial(train_here, work, our_model(work), batch_of(spark, work), tcp),
        "peer": partial(distributor.run, train_in_pytorch, work, compiled),
    }
    results = training.alternated(sides, rounds)
    return training.report(f"{title} | {parameters:.1f}", *results.values())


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
        print(f"| module | {HEADING}")
        ratios = [compare(spark, name, WORKLOADS[name], options.rounds) for name in options.names]
    return print(f"geometric mean {geometric_mean(ratios):.2f}, lowest {min(ratios):.2f}")


if __name__ == "__main__":
    main()
