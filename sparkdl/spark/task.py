"""The body of a resident task: connect, read the shards, and answer until told to leave."""

import os
import time
import traceback
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyspark import TaskContext

from sparkdl.data import DataError, Shard
from sparkdl.exchange import DriverLost, Invitation, Link, RankTaken, stand_by
from sparkdl.spark.packing import Packs, unpacked
from sparkdl.training.workers.spec import WorkerSpec
from sparkdl.training.workers.worker import Worker

RESULT = "complaint string"


@dataclass(frozen=True)
class TaskSpec:
    """`aliases` gives, for each part, the columns' names in the stage, and `packs` the arrays that
    some travel in. `holdings` gives, for each task, the shards whose rows it gets."""

    worker: WorkerSpec
    invitation: Invitation
    aliases: Sequence[Mapping[str, str]]
    packs: Sequence[Packs]
    holdings: Sequence[range]


class _InputLost(Exception):
    """The executor broke off the rows: it died, or could not fetch them from one that had."""


def task_threads() -> int:
    context = TaskContext.get()
    return max(1, int(context.cpus())) if context else 1


def run(task: TaskSpec, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Fails only if Spark's own input does. What cannot reach the driver comes as a row."""
    context = TaskContext.get()
    assert context is not None
    try:
        serve(task, context.partitionId(), batches, task_threads())
    except DriverLost as error:
        yield pa.RecordBatch.from_pydict({"complaint": [str(error)]})


def wait(invitation: Invitation, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """The body of a task that holds a slot for the next launch."""
    list(batches)
    stand_by(invitation)
    yield from ()


def serve(task: TaskSpec, rank: int, batches: Iterable[pa.RecordBatch], threads: int) -> None:
    with _join(task.invitation, rank) as link, ExitStack() as stack, _reported(link):
        shards = _read(task, task.holdings[rank], batches, stack)
        fetch = None if link.shared else link.fetch
        Worker(task.worker, shards, link.weights, link.gradient, threads, fetch=fetch).serve(link)


def _join(invitation: Invitation, rank: int) -> Link:
    """A speculative copy outwaits the launch. If it ended first, Spark would kill the original."""
    while True:
        try:
            return Link(invitation, rank)
        except RankTaken:
            time.sleep(0.5)


@contextmanager
def _reported(link: Link) -> Iterator[None]:
    try:
        yield
    except DriverLost:
        pass  # the launch is over, and the driver knows why
    except _InputLost:
        raise  # which closes the link, so the driver launches again
    except DataError as error:
        link.fail("data", str(error))
    except Exception as error:
        link.fail("value" if isinstance(error, ValueError) else "other", traceback.format_exc())


def _from_spark(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    try:
        yield from batches
    except (EOFError, OSError, pa.ArrowInvalid) as error:
        raise _InputLost(error) from error


def _read(
    task: TaskSpec, held: range, batches: Iterable[pa.RecordBatch], stack: ExitStack
) -> dict[int, list[Shard]]:
    """Rows arrive sorted by shard and part. Training rows have the first claim on memory."""
    spec, parts = task.worker, range(len(task.aliases))
    folders = os.environ.get("SPARK_LOCAL_DIRS", "").split(",")
    spill_dirs = [folder for folder in folders if os.path.isdir(folder)]
    shares = [1.0] if len(parts) == 1 else [0.875, 0.125]
    memory = [int(spec.shard_memory * share) // len(held) for share in shares]
    builders = {
        (shard, part): spec.builder(memory[part], spill_dirs, ordered=False)
        for shard in held
        for part in parts
    }
    unfinished, kinds = set(held), len(parts) + 1
    for batch in _from_spark(batches):
        places = batch.column("shard").to_numpy() * kinds + batch.column("part").to_numpy()
        for place, start, count in zip(*np.unique(places, True, return_counts=True), strict=True):
            shard, part = divmod(int(place), kinds)
            if part not in parts:
                unfinished.remove(shard)
                continue
            aliases, own = task.aliases[part], unpacked(batch.slice(start, count), task.packs[part])
            columns = [own[alias] for alias in aliases.values()]
            builders[shard, part].add(pa.RecordBatch.from_arrays(columns, list(aliases)))
    if unfinished:
        raise _InputLost(f"the rows of shard {min(unfinished)} were cut short")
    return {
        shard: [stack.enter_context(builders[shard, part].finish()) for part in parts]
        for shard in held
    }
