"""The examples in conf/tables, on made-up rows that have the real data sets' columns."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import sparkdl.spark
from sparkdl.job.command import main
from sparkdl.job.config import load_config
from sparkdl.job.run_directory import RunDirectory

ROOT = Path(__file__).parents[2]
CONF = ROOT / "conf" / "tables"
ROWS = 600


def made_up(package, name):
    """Each label follows from the categories alone."""
    random = np.random.default_rng(0)
    a, b = random.integers(2, size=(2, ROWS))
    text = np.array(["poor", "fine"])
    columns = {"cut": text[a], "color": text[b], "clarity": "I1", "price": 1000 * 4.0 ** (a - b)}
    columns |= {each: random.random(ROWS) for each in ("carat", "depth", "table", "x", "y", "z")}
    columns |= {"userId": 7 + a, "movieId": 160_000 * b, "rating": 2.0 * (a - b)}
    columns |= {"review": [f"{'Very ' * j}{text[i]}!" for i, j in zip(a, b, strict=True)]}
    return pd.DataFrame(columns | {"score": text[a]})


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    runpy.run_path(str(CONF / "prepare_data.py"))["write"](made_up, folder)
    return folder


@pytest.mark.parametrize("example", sorted(CONF.glob("*.toml")), ids=lambda path: path.stem)
def test_each_example_learns_and_scores(spark, example, tables, tmp_path):
    config, own = load_config(example), tables / example.stem
    assert Path(config.data.train) == ROOT / "data" / example.stem / "train.parquet"
    settings = [f"data.train={own}/train.parquet", f"data.validation={own}/test.parquet"]
    settings += ["training.batch_size=16", "training.workers=2", f"output.dir={tmp_path}"]
    assert main(["train", str(example), *(f"--set={each}" for each in settings)]) == 0
    run = RunDirectory(tmp_path)
    assert run.records()[-1]["val_loss"] < run.records()[0]["loss"] / 4

    columns, frame = config.data.columns, spark.read.parquet(f"{own}/test.parquet")
    scored = sparkdl.spark.score(sparkdl.load(run.model), frame, list(columns.features))
    labels, predictions = zip(*scored.select(*columns.labels, "prediction").collect(), strict=True)
    if isinstance(labels[0], str):
        assert predictions == labels
    else:
        loss = np.mean(np.square(np.ravel(predictions) - labels))
        assert loss == pytest.approx(run.records()[-1]["val_loss"], rel=1e-3)
