"""Dealing rows into shards that depend on their values and the seed, and not on their order."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from sparkdl.spark.naming import key_columns, picked


@dataclass(frozen=True)
class Part:
    """The columns that a fit reads of one DataFrame. `aliases` gives their names in `frame`.

    `values` are those that make tensors. The rest only help an error to say which row it means.
    """

    frame: DataFrame
    aliases: dict[str, str]
    values: list[str]

    @classmethod
    def of(cls, frame: DataFrame, number: int, columns: Sequence[str]) -> "Part":
        keys = key_columns(frame, columns)
        aliases = {name: f"p{number}c{i}" for i, name in enumerate([*keys, *columns])}
        frame, selected = picked(frame, keys, columns)
        part = frame.select(F.lit(number), *selected).toDF("part", *aliases.values())
        return cls(part, aliases, [aliases[name] for name in columns])


def deal(parts: Sequence[Part], seed: int, workers: int, tasks: int) -> DataFrame:
    """Rows with their `rank` and `part`, sorted by those. Rank r is in partition r % tasks.

    Each rank ends in a row whose part is `len(parts)`, since Arrow takes a stream that was cut
    between two batches for a whole one.
    """
    hashed = [
        part.frame.selectExpr("*", f"xxhash64({seed}L, {', '.join(part.values)}) AS content")
        for part in parts
    ]
    frame = functools.reduce(lambda a, b: a.unionByName(b, allowMissingColumns=True), hashed)
    # The values break ties, since different rows can hash alike: ([1, 2], [3]) and ([1], [2, 3]).
    values = [name for part in parts for name in part.values]
    ends = frame.sparkSession.range(0, workers, 1, 1).selectExpr(
        "int(id) AS rank", f"{len(parts)} AS part"
    )
    if workers == 1:
        frame = frame.withColumn("rank", F.lit(0))
    else:
        # Equal rows take the ranks in turn, or they would all land on one.
        occurrence = F.row_number().over(Window.partitionBy("part", "content").orderBy(*values))
        rank = (F.pmod(F.xxhash64("content"), F.lit(workers)) + occurrence) % workers
        frame = frame.repartition(tasks, "content").withColumn("rank", rank.cast("int"))
    frame = frame.unionByName(ends, allowMissingColumns=True)
    frame = placed(frame, f"rank % {tasks}", tasks)
    return frame.sortWithinPartitions("rank", "part", "content", *values).drop("content")


def placed(frame: DataFrame, number: str, partitions: int) -> DataFrame:
    """Each row in the partition that the SQL expression `number` gives."""
    keys = ", ".join(map(str, _partition_keys(partitions)))
    return frame.repartition(partitions, F.expr(f"array({keys})[{number}]"))


def _partition_keys(partitions: int) -> list[int]:
    """For each partition, an integer that `repartition` sends there."""
    keys: dict[int, int] = {}
    for key in itertools.count():
        keys.setdefault(_murmur3(key) % partitions, key)
        if len(keys) == partitions:
            break
    return [keys[partition] for partition in range(partitions)]


def _murmur3(value: int) -> int:
    """Spark's `hash` of an int. Bucketed tables rely on it, so it does not change."""

    def mixed(word: int, factor: int, rotation: int = 0) -> int:
        word = word * factor % 2**32
        return (word << rotation | word >> (32 - rotation)) % 2**32

    state = mixed(42 ^ mixed(mixed(value, 0xCC9E2D51, 15), 0x1B873593), 1, 13)
    state = (state * 5 + 0xE6546B64) % 2**32 ^ 4
    state = mixed(state ^ state >> 16, 0x85EBCA6B)
    state = mixed(state ^ state >> 13, 0xC2B2AE35)
    state ^= state >> 16
    return state - (state >> 31 << 32)
