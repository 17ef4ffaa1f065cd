import csv
import json

import numpy as np
import pandas as pd
import pytest

from sparkdl.job.config import load_config
from sparkdl.job.run_directory import RunDirectory
from tests.job.conftest import job

__all__ = ["job"]

CONFIG = """
[data]
train = "clicks.csv"
validation = "later.csv"
[recommender]
user = "user.id"
item = "film"
items = "films.csv"
item_features = "genre"
rank = 8
k = 5
[training]
epochs = 40
[output]
dir = "run"
"""


def write(path, header, rows):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, *rows])


@pytest.fixture
def config(tmp_path):
    """A user has all but two of one genre's eight films. A ninth has no clicks at all."""
    random = np.random.default_rng(0)
    films = {f"{user:03}": random.permutation(8) * 3 + user % 3 for user in range(30)}
    for name, part in ("clicks", slice(6)), ("later", slice(6, 8)):
        rows = [(user, film) for user, own in films.items() for film in own[part]]
        write(tmp_path / f"{name}.csv", ["User.ID", "film"], rows)
    write(tmp_path / "films.csv", ["genre", "film"], [("abc"[i % 3], i) for i in range(27)])
    (tmp_path / "job.toml").write_text(CONFIG)
    return tmp_path / "job.toml"


@pytest.mark.usefixtures("spark")
def test_from_csv_files_to_recommendations(job, config, tmp_path):
    assert "run/recommendations.parquet" in job("train", config)
    run = RunDirectory(tmp_path / "run")
    assert run.status()["state"] == "finished"
    assert "warning" not in (tmp_path / "run" / "run.log").read_text()
    best = pd.read_parquet(run.within("recommendations.parquet"))
    assert list(best) == ["user.id", "film", "rank", "score"]
    first = best[(best["user.id"] == "007") & (best["rank"] <= 3)]
    later = pd.read_csv(tmp_path / "later.csv", dtype=str).set_axis(["user.id", "film"], axis=1)
    assert set(first["film"]) == {*later[later["user.id"] == "007"]["film"], "25"}

    ranks = later.merge(best, how="left").groupby("user.id")["rank"]
    gains = ranks.agg(lambda x: (1 / np.log2(1 + x)).sum()) / (1 + 1 / np.log2(3))
    expected = {"recall_at_5": ranks.count().mean() / 2, "ndcg_at_5": gains.mean(), "users": 30}
    expected["mrr_at_5"] = (1 / ranks.min()).fillna(0).mean()
    assert json.loads(job("evaluate", config)) == pytest.approx(expected)

    write(tmp_path / "users.csv", ["user.id"], [["007"], ["7"], ["007"]])
    job(
        "predict",
        config,
        tmp_path / "users.csv",
        tmp_path / "out.csv",
        settings=["recommender.k=3"],
    )
    written = pd.concat(pd.read_csv(x, dtype=str) for x in (tmp_path / "out.csv").glob("part-*"))
    assert written[["user.id", "film"]].values.tolist() == first.iloc[:, :2].values.tolist()


@pytest.mark.full
@pytest.mark.usefixtures("spark")
def test_check_counts_the_ids(job, config):
    config.write_text(CONFIG.replace('validation = "later.csv"', "validation_fraction = 0.1"))
    assert "30 users, 24 items" in job("check", config)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("model.network=zoo:mlp", r"\[model\] does not go with \[recommender\]"),
        ("data.label=stars", "data.label does not go with"),
        ("recommender.rank=1", "recommender.rank: expected an integer from 2 to 4096"),
        ("recommender.item_feature=x", "did you mean 'item_features'"),
    ],
)
def test_a_wrong_key_is_named(config, setting, message):
    with pytest.raises(ValueError, match=message):
        load_config(config, [setting])
