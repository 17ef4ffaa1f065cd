import math

import numpy as np
import pytest
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.evaluation import RankingEvaluator
from pyspark.ml.recommendation import ALS, ALSModel
from pyspark.sql import functions as F

from sparkdl.spark import NeuralRecommender, NeuralRecommenderModel

BIG = 2**62  # past which floats and ALS's ints would merge the users
SCHEMA = "user long, film string, rating double, genre string, land string, later boolean"


def rows():
    """A user likes the films of one genre, which is that of their land. Film f30 has no clicks."""
    random, found = np.random.default_rng(0), []
    for user in range(45):
        for i, film in enumerate(random.permutation(10)[:8] * 3 + user % 3):
            found.append((BIG + user, f"f{film}", 1.0, f"g{film % 3}", f"l{user % 3}", i >= 6))
    once = [(7, "f0", 2.0, "g0", "l0", False), (7, "f30", 0.0, "g0", "l0", False)]
    return [*found, *once, found[0], found[0]]


@pytest.fixture(scope="module")
def clicks(spark):
    return spark.createDataFrame(rows(), SCHEMA).coalesce(1)


@pytest.fixture(scope="module")
def fitted(clicks):
    features = {"itemFeatureCols": ["genre"], "userFeatureCols": ["land"]}
    recommender = NeuralRecommender(itemCol="film", rank=16, **features)
    return recommender.setValidationIndicatorCol("later").fit(clicks)


@pytest.fixture(scope="module")
def factors(fitted):
    frames = fitted.userFactors, fitted.itemFactors
    return [{row.id: np.array(row.features) for row in each.collect()} for each in frames]


def listed(frame):
    return {row[0]: [tuple(each) for each in row.recommendations] for row in frame.collect()}


def test_it_has_the_params_and_the_methods_of_als(spark):
    ours, als = ({p.name for p in each.params} for each in (NeuralRecommender(), ALS()))
    of_its_algorithm = {"blockSize", "checkpointInterval", "nonnegative"}
    assert {x for x in als - ours if not x.endswith(("Blocks", "Level"))} == of_its_algorithm
    public = {name for name in vars(ALSModel) if not name.startswith("_")}
    assert public - set(dir(NeuralRecommenderModel)) == {"setBlockSize"}


def test_each_user_gets_the_best_items_that_they_do_not_have(fitted, factors):
    frame, (users, films) = fitted.recommendForAllUsers(1000), factors
    kind = "array<struct<film:string,rating:float>>"
    assert frame.dtypes == [("user", "bigint"), ("recommendations", kind)]
    assert (fitted.rank, len(users), len(films)) == (16, 46, 31)
    seen = {row[:2] for row in rows() if row[2] and not row[-1]}
    found = listed(frame)
    assert found.keys() == users.keys()
    for user, best in found.items():
        assert {film for film, _ in best} == {x for x in films if (user, x) not in seen}
        scores = [users[user] @ films[film] for film, _ in best]
        np.testing.assert_allclose([score for _, score in best], scores, atol=1e-5)
        assert np.diff(scores).max() < 1e-5
    assert {int(film[1:]) % 3 for film, _ in found[7][:5]} == {0}  # who has one click


def test_sparks_evaluator_takes_the_recommendations(fitted, clicks):
    number = "double(substring({}, 2))".format
    best = fitted.recommendForAllUsers(5).selectExpr(
        "user", f"transform(recommendations.film, x -> {number('x')}) prediction"
    )
    right = (
        clicks.where("later").groupBy("user").agg(F.expr(f"collect_set({number('film')}) label"))
    )
    assert RankingEvaluator(metricName="recallAtK", k=5).evaluate(best.join(right, "user")) > 0.95
    assert fitted.history.epochs[-1].val_recall_at_10 > 0.95


def test_new_users_and_items_are_known_by_their_features(fitted, spark):
    asked = spark.createDataFrame(
        [(-1, "l1"), (-1, "l1"), (None, "l2"), (7, "l2")], "user int, land string"
    )
    films = [("new0", "g0"), ("new1", "g1"), ("f2", None), ("f0", "g0")]
    among = spark.createDataFrame(films, "film string, genre string")
    found = listed(fitted.recommendForUserSubset(asked, 3, items=among))
    assert {user: best[0][0] for user, best in found.items()} == {-1: "new1", 7: "new0"}
    assert {film for film, _ in found[7]} == {"new0", "new1", "f2"}


def test_a_subset_leaves_out_unknown_ids(fitted, spark):
    asked = spark.createDataFrame([("f1",), ("f1",), ("unknown",)], "film string")
    everyone = fitted.copy().setExcludeSeen(False).recommendForItemSubset(asked, 99)
    assert everyone.dtypes[1][1] == "array<struct<user:bigint,rating:float>>"
    ((film, best),) = listed(everyone).items()
    assert (film, len(best)) == ("f1", 46)
    assert {(user - BIG) % 3 for user, _ in best[:10]} == {1}


def test_transform_gives_nan_for_what_it_cannot_score(fitted, factors, spark):
    pairs = [("7", "f3"), ("8", "f3"), ("x", "f3"), (None, "f3"), ("7", "new")]
    frame = spark.createDataFrame(pairs, ["user", "film"]).withColumn("a.b", F.lit(1))
    scored = fitted.transform(frame)
    assert scored.dtypes == [*frame.dtypes, ("prediction", "float")]
    found = {tuple(row[:2]): row.prediction for row in scored.collect()}
    assert found.pop(pairs[0]) == pytest.approx(factors[0][7] @ factors[1]["f3"], abs=1e-6)
    assert list(map(math.isnan, found.values())) == [True] * 4
    dropping = fitted.copy().setColdStartStrategy("drop")
    kept = dropping.transform(frame.withColumn("genre", F.lit("g0"))).collect()
    like_it = factors[0][7] @ factors[1]["f30"]
    assert {row.film: row.prediction for row in kept}["new"] == pytest.approx(like_it, abs=1e-5)
    assert len(kept) == 2


def test_it_is_saved_in_a_pipeline(fitted, clicks, tmp_path):
    estimator = NeuralRecommender(rank=5, itemFeatureCols=["genre"])
    Pipeline(stages=[estimator]).save(str(tmp_path / "estimator"))
    (loaded,) = Pipeline.load(str(tmp_path / "estimator")).getStages()
    assert (loaded.getRank(), loaded.getItemFeatureCols()) == (5, ["genre"])
    PipelineModel([fitted]).save(str(tmp_path / "fitted"))
    (loaded,) = PipelineModel.load(str(tmp_path / "fitted")).stages
    new = clicks.withColumn("film", F.concat("film", "genre")).union(clicks)
    before, after = (listed(x.recommendForAllUsers(40, items=new)) for x in (fitted, loaded))
    assert after == before


@pytest.mark.full
def test_duplicates_add_up_and_a_checkpoint_resumes(clicks, tmp_path):
    ids = clicks.selectExpr("double(user % 64) user", "int(substring(film, 2)) item")
    counted = ids.groupBy("user", "item").agg(F.count("*").alias("rating"))
    recommender = NeuralRecommender(rank=4, maxIter=3, numShards=2, checkpointDir=tmp_path)
    invalid = ids.limit(2).withColumn("user", F.lit(0.5))
    with pytest.warns(UserWarning, match="2 rows without a usable id or rating were skipped"):
        first = recommender.copy().setHandleInvalid("skip").fit(ids.union(invalid))
    second = recommender.fit(counted)
    assert len(list(tmp_path.iterdir())) == 1
    assert first.userFactors.dtypes == [("id", "bigint"), ("features", "array<float>")]
    assert listed(first.recommendForAllItems(3)) == listed(second.recommendForAllItems(3))


@pytest.mark.parametrize(
    ("columns", "params", "message"),
    [
        ("nullif(id, 1) user, id item", {}, "'user': expected an id in each row, got null in 1;"),
        ("id user, id / 2 item", {}, "'item': expected an id in each row, got null, a fraction"),
        ("id user, id item, double('nan') rating", {}, "expected a finite rating"),
        ("id user, id item, 0 rating", {}, "no training row has a 'rating' above 0"),
        ("id user, id item, 0 Rating", {}, "no training row has a 'Rating' above 0"),
        ("id user, id item", {"batchSize": 8, "numShards": 8}, "batchSize: expected at least 16"),
        ("id user, array(id) item", {}, "expected integers or text as ids, got type array"),
        ("id user, id items", {}, "column 'item' is missing"),
        ("id user, id item", {"ratingCol": "stars"}, "column 'stars' is missing"),
        ("id user, id item", {"itemFeatureCols": ["genre"]}, "column 'genre' is missing"),
        ("id user, id item", {"implicitPrefs": False}, "To predict ratings"),
        ("id user, id item", {"rank": 1}, "rank: expected an integer of at least 2"),
    ],
)
def test_bad_input_is_refused(spark, columns, params, message):
    with pytest.raises(ValueError, match=message):
        NeuralRecommender(**params).fit(spark.sql(f"SELECT {columns} FROM range(0, 3, 1, 1)"))
