"""Each query's items of highest inner product, exactly.

Queries are hashed into blocks and items into slices, and a task serves one block and one slice. So
each side is shuffled a few times over, and no row is ever made for a pair.
"""

import functools
import math
from dataclasses import dataclass

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from sparkdl import _checks
from sparkdl.data import DataError, kinds
from sparkdl.data.schema import column_type
from sparkdl.spark import neighbours
from sparkdl.spark.batches import bound
from sparkdl.spark.frames import check_frame
from sparkdl.spark.schemas import arrow_schema
from sparkdl.spark.shipping import shipped
from sparkdl.spark.split import placed

BLOCK_BYTES = 2**26  # of a task's queries and their results

# Smaller tasks would spend too much of their time on reading. Past these counts they grow instead.
_QUERIES_A_BLOCK, _MOST_SMALL_BLOCKS = 2**15, 32
_ITEMS_A_SLICE, _MOST_SLICED_TASKS = 2**18, 1024


@dataclass(frozen=True)
class Vectors:
    """`frame` has at most that many `rows` of an `id` and a `vector` of floats."""

    frame: DataFrame
    rows: int


def top_k(queries: DataFrame, items: DataFrame, k: int = 10) -> DataFrame:
    """Each query's `id`, and its `neighbours`: the `id` and `score` of its `k` best items.

    Both frames have the columns `id` and `vector`, which is an array of numbers or an ML vector.
    The score is the inner product in float32, highest first, and the lower id wins a tie. This call
    counts the rows, and the search runs when the result is used.
    """
    k = _checks.integer("k", k)
    sides = _checked("queries", queries), _checked("items", items)
    first = sides[0].frame.where(F.size("vector") > 0).select(F.size("vector")).first()
    return nearest(*sides, k, first[0] if first else 1)


def nearest(
    queries: Vectors, items: Vectors, k: int, width: int, excluded: DataFrame | None = None
) -> DataFrame:
    """`excluded` has the `query` and the `item` of pairs to leave out."""
    k = max(1, min(k, items.rows))
    blocks = max(
        math.ceil(queries.rows * (4 * width + 12 * k) / BLOCK_BYTES),
        min(queries.rows // _QUERIES_A_BLOCK + 1, _MOST_SMALL_BLOCKS),
    )
    slices = max(1, min(math.ceil(items.rows / _ITEMS_A_SLICE), _MOST_SLICED_TASKS // blocks))

    def rows(frame: DataFrame, kind: int) -> DataFrame:
        block, slice_ = (
            F.pmod(F.xxhash64(side), F.lit(count))
            if side in frame.columns
            else F.explode(F.sequence(F.lit(0), F.lit(count - 1)))
            for side, count in (("query", blocks), ("item", slices))
        )
        frame = frame.withColumn("block", block).withColumn("slice", slice_)
        task = (F.col("block") * slices + F.col("slice")).cast("int")
        return frame.withColumns({"task": task, "kind": F.lit(kind)}).drop("block", "slice")

    parts = [
        rows(queries.frame.toDF("query", "vector"), neighbours.QUERY),
        rows(items.frame.toDF("item", "vector"), neighbours.ITEM),
        *([] if excluded is None else [rows(excluded, neighbours.EXCLUDED)]),
    ]
    frame = functools.reduce(lambda a, b: a.unionByName(b, allowMissingColumns=True), parts)
    frame = placed(frame, "task", blocks * slices).sortWithinPartitions("item", "kind")
    found = T.StructType().add("id", frame.schema["item"].dataType).add("score", T.FloatType())
    result = T.StructType().add("id", frame.schema["query"].dataType)
    result.add("neighbours", T.ArrayType(found))
    bound(frame.sparkSession, 4 * width)
    frame = frame.drop("task").mapInArrow(shipped(neighbours.search, k, width), result)
    return frame if slices == 1 else frame.groupBy("id").agg(_merged(k).alias("neighbours"))


def _merged(k: int) -> Column:
    every = F.flatten(F.collect_list("neighbours"))
    ranked = F.sort_array(F.transform(every, lambda x: _named(cost=-x.score, id=x.id)))
    return F.transform(F.slice(ranked, 1, k), lambda x: _named(id=x.id, score=-x.cost))


def _named(**members: Column) -> Column:
    return F.struct(*(member.alias(name) for name, member in members.items()))


def _checked(name: str, frame: DataFrame) -> Vectors:
    check_frame(name, frame, streaming=False)
    schema = arrow_schema(frame)
    try:
        id_type, vector_type = column_type(schema, "id"), column_type(schema, "vector")
    except DataError as error:
        raise DataError(f"{name}: {error}") from None
    axes, leaf = kinds.layout(vector_type)
    if id_type.num_fields:
        _checks.refuse(f"{name}: column 'id'", "numbers or text", str(id_type))
    vector = F.col("vector")
    if kinds.is_vector(vector_type):
        from pyspark.ml.functions import vector_to_array

        vector = F.when(vector.isNotNull(), vector_to_array(vector, "float32"))
    elif len(axes) != 1 or not kinds.is_number(leaf):
        _checks.refuse(
            f"{name}: column 'vector'", "arrays of numbers or ML vectors", str(vector_type)
        )
    rows, named = frame.select(F.count("*"), F.count("id")).collect()[0]
    if named < rows:
        raise DataError(f"{name}: expected an id in each row, got null in {rows - named:,}")
    return Vectors(frame.select("id", vector.cast("array<float>").alias("vector")), rows)
