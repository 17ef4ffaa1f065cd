"""A model as Parquet, whose rows are pieces of its description and of its arrays.

A Spark job writes or reads one small file of them, since the JVM holds several copies of whatever
passes through it. DataFrames are all that this needs, so it is the same on Spark Connect.
"""

import functools
import re
from collections import Counter
from collections.abc import Iterator

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from sparkdl.model import saving
from sparkdl.model.state import State
from sparkdl.spark.sources.disks import check_arrival

PIECE = 2**20  # bytes in a row
BATCH = 2**25  # bytes in a file

_SCHEMA = "file int, offset long, bytes binary"
_DESCRIPTION, _ARRAYS = 0, 1  # the values of `file`


def literal(path: str) -> str:
    """Spark writes to a path as it is spelt, but reads it as a pattern."""
    return re.sub(r"[\\*?\[\]{}]", r"\\\g<0>", path)


def write(spark: SparkSession, state: State, folder: str) -> None:
    batches = _Batches(spark, folder)
    description = saving.write(state, functools.partial(batches.add, _ARRAYS))
    batches.add(_DESCRIPTION, description)
    batches.flush()
    check_saved(spark.read.schema(_SCHEMA).parquet(literal(folder)), batches.pieces, folder)


def check_saved(written: DataFrame, rows: int, folder: str) -> None:
    """An executor writes to a local path on its own disk, and Spark reports success."""
    problem = f"cannot save: not every executor shares {folder} with the driver"
    check_arrival(lambda: written, rows, problem, "pieces")


def read(spark: SparkSession, folder: str) -> State:
    reader, folder = spark.read.schema(_SCHEMA), literal(folder)
    index = sorted(reader.parquet(folder).select("file", "offset", F.input_file_name()).collect())

    @functools.lru_cache(maxsize=1)
    def batch(uri: str) -> dict[tuple[int, int], bytes]:
        rows = reader.parquet(f"{folder}/{uri.rpartition('/')[2]}").collect()
        return {(row.file, row.offset): row.bytes for row in rows}

    def pieces(wanted: int) -> Iterator[bytes]:
        return (batch(uri)[file, offset] for file, offset, uri in index if file == wanted)

    return saving.read(b"".join(pieces(_DESCRIPTION)), _Stream(pieces(_ARRAYS)).read)


class _Batches:
    def __init__(self, spark: SparkSession, folder: str) -> None:
        self._spark, self._folder = spark, folder
        self._mode = "error"  # Connect does not know it as "errorifexists"
        self._rows: list[tuple[int, int, bytes]] = []
        self._held = self.pieces = 0
        self._offsets: Counter[int] = Counter()

    def add(self, file: int, data: bytes) -> None:
        for start in range(0, len(data), PIECE):
            if self._held >= BATCH:
                self.flush()
            piece = data[start : start + PIECE]
            self._rows.append((file, self._offsets[file], piece))
            self._offsets[file] += len(piece)
            self._held += len(piece)
            self.pieces += 1

    def flush(self) -> None:
        frame = self._spark.createDataFrame(self._rows, _SCHEMA)
        frame.coalesce(1).write.mode(self._mode).parquet(self._folder)
        self._rows, self._held, self._mode = [], 0, "append"


class _Stream:
    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces, self._rest = pieces, memoryview(b"")

    def read(self, size: int) -> bytes:
        rest = self._rest or memoryview(next(self._pieces, b""))
        self._rest = rest[size:]
        return bytes(rest[:size])
