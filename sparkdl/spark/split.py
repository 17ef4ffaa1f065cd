"""Dealing rows into shards that depend on their values and the seed, and not on their order."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F
from pyspark.sql.types import StringType

from sparkdl.spark.naming import KEY_LENGTH, key_columns, numbered
from sparkdl.spark.packing import Packs, packed, packs_of


@dataclass(frozen=True)
class Part:
    """The columns that a fit reads of one DataFrame. `aliases` gives their names in `frame`.

    `values` are those that make tensors. The rest only help an error to say which row it means.
    """

    frame: DataFrame
    aliases: dict[str, str]
    values: list[str]
    packs: Packs

    @classmethod
    def of(cls, frame: DataFrame, number: int, columns: Sequence[str]) -> "Part":
        keys, types = key_columns(frame, columns), {x.name: x.dataType for x in frame.schema}
        aliases = {name: f"p{number}c{i}" for i, name in enumerate([*keys, *columns])}
        frame, sources = numbered(frame)
        texts = [key for key in keys if isinstance(types[key], StringType)]
        sources |= {key: f"substring({sources[key]}, 1, {KEY_LENGTH})" for key in texts}
        selected = [f"{sources[name]} AS {alias}" for name, alias in aliases.items()]
        values = {aliases[name]: types[name] for name in columns}
        frame = frame.selectExpr(f"{number} AS part", *selected)
        return cls(frame, aliases, list(values), packs_of(values))

    def hashed(self, seed: int) -> DataFrame:
        """The rows as a shuffle carries them, with the hash of their values as `content`."""
        columns = packed(list(self.aliases.values()), self.packs)
        columns["content"] = f"xxhash64({seed}L, {', '.join(self.values)})"
        return self.frame.selectExpr("part", *(f"{sql} AS {name}" for name, sql in columns.items()))


def deal(parts: Sequence[Part], seed: int, holdings: Sequence[range]) -> DataFrame:
    """Rows with their `shard` and `part`, sorted by those. Partition i has the shards holdings[i].

    Each shard ends in a row whose part is `len(parts)`, since Arrow takes a stream that was cut
    between two batches for a whole one.
    """
    shards = holdings[-1].stop
    hashed = [part.hashed(seed) for part in parts]
    frame = functools.reduce(lambda a, b: a.unionByName(b, allowMissingColumns=True), hashed)
    ends = frame.sparkSession.range(0, shards, 1, 1).selectExpr(
        "int(id) AS shard", f"{len(parts)} AS part"
    )
    if shards == 1:
        frame = frame.withColumn("shard", F.lit(0))
    else:
        # Equal rows take the shards in turn, or they would all land in one.
        equals = Window.partitionBy("content", "part").orderBy(*_values(parts))
        shard = (
            F.pmod(F.xxhash64("content"), F.lit(shards)) + F.row_number().over(equals)
        ) % shards
        frame = frame.repartition(len(holdings), "content").withColumn("shard", shard.cast("int"))
    return _placed(frame.unionByName(ends, allowMissingColumns=True), parts, holdings)


def deal_again(dealt: DataFrame, parts: Sequence[Part], holdings: Sequence[range]) -> DataFrame:
    """The same shards in other partitions."""
    return _placed(dealt.where("copy = 0").drop("copy"), parts, holdings)


def _placed(frame: DataFrame, parts: Sequence[Part], holdings: Sequence[range]) -> DataFrame:
    """The rows of a shard that is in several partitions are told apart by their `copy`."""
    holders: list[list[int]] = [[] for _ in range(holdings[-1].stop)]
    for key, held in zip(_partition_keys(len(holdings)), holdings, strict=True):
        for shard in held:
            holders[shard].append(key)
    keys = ", ".join(f"array({', '.join(map(str, each))})" for each in holders)
    frame = frame.selectExpr("*", f"posexplode(array({keys})[shard]) AS (copy, key)")
    frame = frame.repartition(len(holdings), "key").drop("key")
    # Spark sorts quickly only by its first key, so that holds the start of the whole order.
    start = f"shiftleft(shard * {len(parts) + 1}L + part, 40) + shiftright(nvl(content, 0), 24)"
    return frame.sortWithinPartitions(F.expr(start), "content", *_values(parts))


def _values(parts: Sequence[Part]) -> list[str]:
    """They break ties, since different rows can hash alike: ([1, 2], [3]) and ([1], [2, 3])."""
    return [name for part in parts for name in packed(part.values, part.packs)]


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
