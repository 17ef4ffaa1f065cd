import contextlib
import io

import numpy as np
import pyarrow as pa
import pytest
from pyspark.ml.linalg import Vectors
from pyspark.sql import types as T

import sparkdl
from sparkdl.data import DataError
from sparkdl.spark import neighbours, retrieval
from sparkdl.spark.delivery import frame_of


def plain(queries, items, k, excluded=()):
    """Both map ids to vectors."""
    return {
        query: sorted(
            ((i, float(np.dot(x, y))) for i, y in items.items() if (query, i) not in excluded),
            key=lambda pair: (-pair[1], pair[0]),
        )[:k]
        for query, x in queries.items()
    }


def drawn(random, ids, width=3):
    """Small integers, so that products are exact and many tie."""
    return {i: random.integers(-2, 3, width).astype(float).tolist() for i in ids}


def streamed(queries, items, excluded, rows_at_once):
    rows = [(neighbours.EXCLUDED, query, item, None) for query, item in excluded]
    rows += [(neighbours.ITEM, None, *each) for each in items.items()]
    rows.sort(key=lambda row: (row[2], row[0]))
    rows = [(neighbours.QUERY, query, None, x) for query, x in queries.items()] + rows
    types = pa.int32(), pa.int64(), pa.string(), pa.list_(pa.float32())
    columns = [pa.array([row[i] for row in rows], kind) for i, kind in enumerate(types)]
    return pa.table(columns, ["kind", "query", "item", "vector"]).to_batches(rows_at_once)


@pytest.mark.parametrize("seed", range(40))
def test_a_task_equals_a_plain_sort_however_its_rows_are_cut(seed, isa, monkeypatch):
    random = np.random.default_rng(seed)
    for name in "_ITEMS_AT_ONCE", "_ROWS_AT_ONCE", "_NEIGHBOURS_AT_ONCE":
        monkeypatch.setattr(neighbours, name, random.integers(1, 30))
    queries = drawn(random, range(random.integers(8)))
    items = drawn(random, map(str, random.permutation(90)[: random.integers(90)]))
    excluded = {(int(q), str(i)) for q, i in random.integers(0, [9, 99], (seed % 4 * 200, 2))}
    k = int(random.choice([1, 3, 100]))
    batches = neighbours.search(k, 3, streamed(queries, items, excluded, random.integers(1, 40)))
    found = {
        row["id"]: [(each["id"], each["score"]) for each in row["neighbours"]]
        for batch in batches
        for row in batch.to_pylist()
    }
    assert found == plain(queries, items, k, excluded)


def test_a_task_keeps_few_of_the_items_that_pass():
    random = np.random.default_rng(0)
    first, *rest = streamed(drawn(random, [1, 2]), drawn(random, map(str, range(30_000))), (), 2)
    block = neighbours._Block([first], 5, 3)
    for batch in pa.Table.from_batches(rest).combine_chunks().to_batches(5000):
        block.add(batch)
        assert sum(map(len, block._ids)) <= 2 * 2 * 5


@pytest.mark.parametrize(
    ("queries", "items", "message"),
    [
        ({1: [1, 2, 3]}, {"a": [1, 2]}, r"(?s)expected 3 values in a row, got 2.*item='a'"),
        ({1: [1, 2, 3]}, {"a": None}, r"(?s)got null.*item='a'"),
        ({7: [1, np.nan, 3]}, {"a": [1, 2, 3]}, r"(?s)a finite number, got nan.*query=7"),
    ],
)
def test_a_bad_vector_is_named(queries, items, message):
    with pytest.raises(DataError, match=message):
        list(neighbours.search(1, 3, streamed(queries, items, (), 9)))


def collected(frame):
    return {row.id: [tuple(each) for each in row.neighbours] for row in frame.collect()}


def test_blocks_and_slices_give_the_plain_result(spark, monkeypatch):
    monkeypatch.setattr(retrieval, "_QUERIES_A_BLOCK", 25)
    monkeypatch.setattr(retrieval, "_ITEMS_A_SLICE", 40)
    random = np.random.default_rng(0)
    queries = drawn(random, range(2**62, 2**62 + 30))
    items = drawn(random, [f"{word}{i}" for word in ("é", "Z", "a") for i in range(30)])
    found = sparkdl.spark.top_k(
        spark.createDataFrame(list(queries.items()), "id long, vector array<double>"),
        spark.createDataFrame([(i, Vectors.dense(x)) for i, x in items.items()], ["id", "vector"]),
        k=7,
    )
    assert dict(found.dtypes) == {
        "id": "bigint",
        "neighbours": "array<struct<id:string,score:float>>",
    }
    assert collected(found) == plain(queries, items, 7)


def test_k_may_exceed_the_items_and_a_side_may_be_empty(spark):
    rows = spark.range(3).selectExpr("id", "array(id, 1) vector")
    every = sparkdl.spark.top_k(rows.limit(1), rows, k=2**31 - 1)
    assert collected(every) == {0: [(0, 1), (1, 1), (2, 1)]}
    assert collected(sparkdl.spark.top_k(rows, rows.limit(0))) == {0: [], 1: [], 2: []}
    assert collected(sparkdl.spark.top_k(rows.limit(0), rows)) == {}


def test_bad_frames_are_refused(spark):
    rows = spark.range(3).selectExpr("id", "array(id, 1) vector")
    for items, message in [
        (rows.toDF("id", "vectors"), "items: column 'vector' is missing"),
        (rows.selectExpr("id", "id vector"), "expected arrays of numbers or ML vectors"),
        (
            rows.selectExpr("nullif(id, 1) id", "vector"),
            "expected an id in each row, got null in 1",
        ),
    ]:
        with pytest.raises(ValueError, match=message):
            sparkdl.spark.top_k(rows, items)
    with pytest.raises(ValueError, match="k: expected an integer of at least 1"):
        sparkdl.spark.top_k(rows, rows, 0)
    with pytest.raises(Exception, match="expected each query's id once"):
        sparkdl.spark.top_k(rows.union(rows), rows).collect()


def test_a_drivers_table_arrives_whole_and_is_not_taken_for_a_small_one(spark):
    table = pa.table({"id": np.arange(2_000_001)})
    frame = frame_of(spark, table.to_batches(2**20), T.StructType().add("id", T.LongType()))
    assert tuple(frame.selectExpr("count(*)", "max(id)").first()) == (2_000_001, 2_000_000)
    with contextlib.redirect_stdout(io.StringIO()) as plan:
        spark.range(10**9).join(frame, "id").explain()
    assert "Broadcast" not in plan.getvalue()
