"""Local paths on a cluster, where each machine may have a disk of its own under the same name.

Executors write to their own disks, and the driver then commits what it finds on its own. If that
is nothing, Spark still reports success.
"""

import glob
import os
import platform
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from sparkdl.spark.resources import is_local
from sparkdl.spark.session import explained
from sparkdl.spark.sources import files

_TRIAL_ROWS = 2**12  # which Spark cuts into a task for each core
_REMEDY = (
    "Give a URI of storage that they all reach, such as hdfs:///... or s3a://..., "
    "or a path on a volume that every machine mounts"
)


def path_on_a_cluster(spark: SparkSession, location: str) -> str | None:
    """None if the location is the same place for every executor."""
    path = files.local_path(location)
    return None if path is None or is_local(spark) else path


def check_readable(spark: SparkSession, path: str) -> None:
    """Executors list the matches of a wide pattern, and pass over those that they lack."""
    wanted = [path] if os.path.exists(path) else glob.glob(path)

    # Nested, so that Spark sends it by value and reading a table needs nothing of ours.
    def look(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        list(batches)  # Spark does not reuse a worker that leaves its input unread
        for absent in [each for each in wanted if not os.path.exists(each)][:1]:
            yield pa.RecordBatch.from_pydict({"host": [platform.node()], "path": [absent]})

    if wanted:  # A client of Spark Connect may have none of the server's files.
        for row in spark.range(_TRIAL_ROWS).mapInArrow(look, "host string, path string").collect():
            raise ValueError(
                f"{row.path} is on this machine's disk, but an executor on {row.host} has none, "
                f"and executors read the rows. {_REMEDY}"
            )


@contextmanager
def guarded(
    frame: DataFrame, location: str, folder: str | None, written: Callable[[], DataFrame]
) -> Iterator[None]:
    """Around the writing of `frame` to `location`, if that is within a `folder` on a local disk.

    The rows are counted at the end too, since an executor may join after the trial.
    """
    if not folder:
        yield
        return
    problem = f"cannot write {location}: not every executor shares {folder} with the driver"
    _try_writing(frame.sparkSession, folder, problem)
    expected = frame.count()  # for which Spark computes no prediction
    yield
    try:
        check_arrival(written, expected, problem, "rows")
    except ValueError:
        if path := files.local_path(location):
            Path(path, "_SUCCESS").unlink(missing_ok=True)
        raise


def _try_writing(spark: SparkSession, folder: str, problem: str) -> None:
    trial = os.path.join(folder, f".sparkdl-trial-{uuid.uuid4().hex}", "rows")
    try:
        with explained(f"cannot write in {folder}"):
            spark.range(_TRIAL_ROWS).write.json(files.addressed(trial))
        written = partial(spark.read.json, files.escaped(trial), "id long")
        check_arrival(written, _TRIAL_ROWS, problem, "trial rows")
    finally:
        shutil.rmtree(os.path.dirname(trial), ignore_errors=True)


def check_arrival(written: Callable[[], DataFrame], expected: int, problem: str, what: str) -> None:
    with explained(f"{problem}. {_REMEDY}. Spark says"):
        found = written().count()
    if found < expected:
        raise ValueError(f"{problem}, and {found:,} of {expected:,} {what} arrived. {_REMEDY}")
