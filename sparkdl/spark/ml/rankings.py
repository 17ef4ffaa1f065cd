"""A recommender's answers as flat rows, and how well they find some clicks."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkdl.spark.ml.interactions import as_id, columns_of
from sparkdl.spark.ml.recommendations import NeuralRecommenderModel


def as_rows(
    fitted: NeuralRecommenderModel, users: DataFrame | None, k: int, items: DataFrame | None
) -> DataFrame:
    """The user, the item, its `rank` from 1 and its `score`. None stands for all who are known."""
    if users is None:
        best = fitted.recommendForAllUsers(k, items=items)
    else:
        best = fitted.recommendForUserSubset(users, k, items=items)
    lists = best.toDF("user", "best").select("user", F.posexplode("best"))
    flat = lists.select("user", "col.*", F.col("pos") + 1).toDF("user", "item", "score", "rank")
    names = (fitted._value(each) for each in ("userCol", "itemCol"))
    return flat.select("user", "item", "rank", "score").toDF(*names, "rank", "score")


def figures(
    fitted: NeuralRecommenderModel,
    clicks: DataFrame,
    rating: str | None,
    k: int,
    items: DataFrame | None,
) -> dict[str, float]:
    """Means over the users of `clicks`. One who gets no recommendations counts as 0."""
    best = as_rows(fitted, clicks, k, items).toDF("user", "item", "rank", "score")
    names = [fitted._value("userCol"), fitted._value("itemCol"), *filter(None, [rating])]
    rows = columns_of(clicks, names).dropna().where("double(_2) > 0" if rating else "true")
    ids = [
        as_id(rows, f"_{i}", each.dataType).alias(each.name)
        for i, each in enumerate(best.schema.fields[:2])
    ]
    right = rows.select("_0", "_1", *ids).distinct().join(best, ["user", "item"], "left")
    users = right.groupBy("_0").agg(
        F.expr("count(rank) / count(*) AS recall"),
        F.expr("coalesce(sum(1 / log2(1 + rank)), 0) AS gain"),
        F.expr(f"sequence(1, least(count(*), {k})) AS ideal"),
        F.expr("coalesce(1 / min(rank), 0) AS mrr"),
    )
    ndcg = "gain / aggregate(ideal, 0D, (total, rank) -> total + 1 / log2(1 + rank))"
    *means, count = users.selectExpr("avg(recall)", f"avg({ndcg})", "avg(mrr)", "count(*)").take(1)[
        0
    ]
    named = zip(("recall", "ndcg", "mrr"), means, strict=True)
    return {f"{name}_at_{k}": mean for name, mean in named} | {"users": count}
