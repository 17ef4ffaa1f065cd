"""The body of a resident task: connect, read the shards, and answer until told to leave."""

import os
import threading
import time
import traceback
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyspark import TaskContext

from sparkdl.data import DataError, Shard
from sparkdl.exchange import DriverLost, Invitation, Link, RankTaken
from sparkdl.training.workers.spec import WorkerSpec
from sparkdl.training.workers.worker import Worker

RESULT = "complaint string"


@dataclass(frozen=True)
class TaskSpec:
    """`aliases` gives, for each part, the columns' names in the stage."""

    worker: WorkerSpec
    invitation: Invitation
    aliases: Sequence[Mapping[str, str]]
    tasks: int


class _InputLost(Exception):
    """The executor broke off the rows: it died, or could not fetch them from one that had."""


def task_threads() -> int:
    context = TaskContext.get()
    return max(1, int(context.cpus())) if context else 1


def run(task: TaskSpec, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Fails only if Spark's own input does. What cannot reach the driver comes as a row."""
    context = TaskContext.get()
    assert context is not None
    ranks = range(context.partitionId(), task.invitation.workers, task.tasks)
    try:
        serve(task, ranks, batches, task_threads())
    except DriverLost as error:
        yield pa.RecordBatch.from_pydict({"complaint": [str(error)]})


def serve(task: TaskSpec, ranks: range, batches: Iterable[pa.RecordBatch], threads: int) -> None:
    """A task serves several ranks when slots were lost. They then compute in turn."""
    with ExitStack() as stack:
        links = [stack.enter_context(_join(task.invitation, rank)) for rank in ranks]
        with _reported(links[0]):
            shards = _read(task, ranks, batches, stack)
            workers = [
                Worker(task.worker, rank, shards[rank], link.weights, link.gradient, threads)
                for rank, link in zip(ranks, links, strict=True)
            ]
            cores = threading.Lock()
            others = [
                threading.Thread(target=_answer, args=(link, worker, cores), daemon=True)
                for link, worker in zip(links[1:], workers[1:], strict=True)
            ]
            for thread in others:
                thread.start()
            _answer(links[0], workers[0], cores)
            for thread in others:
                thread.join()


def _join(invitation: Invitation, rank: int) -> Link:
    """A speculative copy outwaits the launch. If it ended first, Spark would kill the original."""
    while True:
        try:
            return Link(invitation, rank)
        except RankTaken:
            time.sleep(0.5)


def _answer(link: Link, worker: Worker, cores: threading.Lock) -> None:
    with _reported(link):
        while (request := link.receive()) is not None:
            with cores:
                answer = worker.answer(request)
            link.reply(answer.message, gradient=answer.gradient, rows=answer.rows)


@contextmanager
def _reported(link: Link) -> Iterator[None]:
    try:
        yield
    except DriverLost:
        pass  # the launch is over, and the driver knows why
    except _InputLost:
        raise  # which closes the links, so the driver launches again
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
    task: TaskSpec, ranks: range, batches: Iterable[pa.RecordBatch], stack: ExitStack
) -> dict[int, list[Shard]]:
    """Rows arrive sorted by rank and part. Training rows have the first claim on memory."""
    spec, parts = task.worker, range(len(task.aliases))
    folders = os.environ.get("SPARK_LOCAL_DIRS", "").split(",")
    spill_dirs = [folder for folder in folders if os.path.isdir(folder)]
    shares = [1.0] if len(parts) == 1 else [0.875, 0.125]
    memory = [int(spec.shard_memory * share) // len(ranks) for share in shares]
    builders = {
        (rank, part): spec.builder(memory[part], spill_dirs, ordered=False)
        for rank in ranks
        for part in parts
    }
    unfinished, kinds = set(ranks), len(parts) + 1
    for batch in _from_spark(batches):
        places = batch.column("rank").to_numpy() * kinds + batch.column("part").to_numpy()
        for place, start, count in zip(*np.unique(places, True, return_counts=True), strict=True):
            rank, part = divmod(int(place), kinds)
            if part not in parts:
                unfinished.remove(rank)
                continue
            aliases = task.aliases[part]
            columns = [batch.column(alias).slice(start, count) for alias in aliases.values()]
            builders[rank, part].add(pa.RecordBatch.from_arrays(columns, list(aliases)))
    if unfinished:
        raise _InputLost(f"the rows of worker {min(unfinished)} were cut short")
    return {
        rank: [stack.enter_context(builders[rank, part].finish()) for part in parts]
        for rank in ranks
    }
