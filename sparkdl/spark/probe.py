"""Asking the executors whether they can run our code."""

import platform
from collections.abc import Iterable, Iterator

import pyarrow as pa
from pyspark.sql import SparkSession

from sparkdl.engine.cpu import instruction_set
from sparkdl.spark.action import Action
from sparkdl.spark.shipping import explain_absence, shipped


def executors(spark: SparkSession, timeout: float) -> list[str]:
    """A description from each of as many tasks as there are cores. Spark chooses their nodes."""
    tasks = spark.range(2**12).mapInArrow(shipped(_describe), "description string")
    action = Action(tasks, "sparkdl: asking the executors")
    try:
        if not action.ended(within=timeout):
            raise RuntimeError(
                f"no executor answered in {timeout:g} s: see whether the cluster has free cores "
                "and memory, and whether its nodes can reach spark.driver.host"
            )
    finally:
        action.cancel()
    if action.error:
        explain_absence(action.error)
        raise action.error
    return [row.description for row in action.rows]


def _describe(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    list(batches)  # Spark does not reuse a worker that leaves its input unread
    text = f"{platform.node()}: Python {platform.python_version()}, {instruction_set()}"
    yield pa.RecordBatch.from_pydict({"description": [text]})
