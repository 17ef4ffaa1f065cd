"""The samples of what retrieval saves. `samples.write` adds them to a format's folder."""

import json

import sparkdl
from sparkdl import nn, zoo
from tests.texts import text_model

PAIRS = ["my fig is here", "the axe"], [-(2**63), 2**53 + 1]


def towers():
    """One has a tokenizer, and the other a hashed table."""
    return zoo.two_tower(text_model(3), sparkdl.Model(nn.Embedding(7, 3, 0, hashed=True), ()))


def recommendations(fitted, spark):
    """Among a known item and two that only their features describe."""
    items = spark.createDataFrame([("a", 0), ("x", 0), ("y", 1)], "item string, kind int")
    found = fitted.recommendForAllUsers(3, items=items).sort("user").collect()
    return [[[each.item, round(each.rating, 4)] for each in row.recommendations] for row in found]


def write_recommender(folder, spark):
    rows = [(i // 2, "abcd"[i * 3 % 4], i * 3 % 4 // 2) for i in range(6)]
    clicks = spark.createDataFrame(rows, "user long, item string, kind int")
    estimator = sparkdl.spark.NeuralRecommender(rank=3, maxIter=5, itemFeatureCols=["kind"])
    (fitted := estimator.fit(clicks)).save(str(folder / "recommender"))
    (folder / "recommender.json").write_text(json.dumps(recommendations(fitted, spark)) + "\n")


def write_towers(folder):
    (model := towers()).save(folder / "towers-model")
    vectors = [each.tolist() for each in model.predict(*PAIRS)]
    (folder / "towers.json").write_text(json.dumps(vectors) + "\n")
