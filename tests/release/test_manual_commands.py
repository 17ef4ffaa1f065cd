"""Each page's commands run as written, in order, on small files under the names that it gives."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy

import sparkdl
from sparkdl import zoo
from sparkdl.job import command
from sparkdl.job.cli.arguments import without_spark_options
from sparkdl.job.cli.main import main
from sparkdl.job.demo import images
from sparkdl.job.run_directory import RunDirectory
from tests.conftest import ROOT
from tests.release.test_manual import PAGES, shell_lines, write_encoder
from tests.tables.rows import customers

# A page's commands of ours run here, unless they need what another test has set up.
ELSEWHERE = {
    "first-steps": "tests/job/test_first_steps.py",
    "clusters": "tests/cluster/test_standalone.py",
    "pytorch": "tests/pytorch/test_spark_jobs.py",
}
STAND_INS = {
    r" \[.*": "",
    "CONF.toml": "conf/lenet.toml",
    "DATA OUTPUT": "data/test.parquet scored.parquet",
    "s3a://bucket/": "",
}


def commands(page):
    lines = shell_lines(PAGES[page])
    return re.findall(r"^(?:\$ )?((?:sparkdl|spark-submit) [^#\n]*)", lines, re.MULTILINE)


def digits():
    few = {name: (x[:40], y[:40]) for name, (x, y) in images.digits().items()}
    runpy.run_path("conf/prepare_data.py")["write"](few, Path("data"))


def table():
    customers(100).to_csv("table.csv", index=False)
    customers(10, seed=1).drop(columns="churned").to_csv("new.csv", index=False)


def clicks():
    Path("train.toml").write_text(re.search(r"```toml\n(.*?)```", PAGES["recommenders"], re.S)[1])
    rows = np.arange(200)
    pd.DataFrame({"userId": rows % 17, "movieId": rows % 23}).to_csv("clicks.csv", index=False)
    films = {"movieId": rows[:25], "genres": ["Drama", "Crime"] * 12 + ["War"], "year": rows[:25]}
    pd.DataFrame(films).to_csv("movies.csv", index=False)
    Path("users.csv").write_text("userId\n1\n2\n")


def two_runs():
    digits()
    for name in "lenet", "cnn":
        assert main(["train", f"conf/{name}.toml"]) == 0


def ratings():
    Path("data/movies").mkdir(parents=True)
    rows = pd.DataFrame(
        np.arange(300)[:, None] % [17, 23, 5], None, ["userId", "movieId", "rating"]
    )
    for part in "train", "test":
        rows.to_parquet(f"data/movies/{part}.parquet")


def job_and_properties():
    table()
    assert main(["init", "table.csv", "--label", "churned"]) == 0
    Path("cluster.properties").write_text("spark.master local[1]\nspark.ui.enabled false\n")


def tickets():
    Path("sentence-transformers").mkdir()
    write_encoder(Path("sentence-transformers/all-MiniLM-L6-v2"))
    texts = [f"card {i} has not arrived" for i in range(100)]
    pd.DataFrame({"text": texts, "category": [*"ab"] * 50}).to_csv("tickets.csv", index=False)
    pd.DataFrame({"text": texts[:5]}).to_csv("new-tickets.csv", index=False)


def pictures():
    write = runpy.run_path("conf/fine_tuning/pictures.py")["write"]
    write(images.digits(), Path("data/pictures"), each=1)
    (folder := Path("timm/resnet18.a1_in1k")).mkdir(parents=True)
    weights = sparkdl.Model(zoo.resnet18(), (3, 32, 32)).state_dict()
    safetensors.numpy.save_file(weights, folder / "model.safetensors")


GIVEN = {  # what makes the page's files, and what its commands leave
    "README": (table, ["predictions.csv", "model.onnx"]),
    "configuration": (digits, ["scored.parquet"]),
    "recommenders": (clicks, ["run/recommendations.parquet", "best.csv"]),
    "runs": (two_runs, ["comparison.html"]),
    "sequences": (ratings, []),
    "storage": (job_and_properties, []),
    "text": (tickets, ["predictions.csv"]),
    "zoo": (pictures, []),
}


@pytest.mark.full
@pytest.mark.parametrize("page", sorted({*filter(commands, PAGES)} - ELSEWHERE.keys()))
def test_a_pages_commands_run_in_order(page, request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    shutil.copytree(ROOT / "conf", "conf")
    prepare, left = GIVEN[page]
    prepare()
    for line in commands(page):
        for written, here in STAND_INS.items():
            line = re.sub(written, here, line)
        program, *arguments = shlex.split(line)
        if program == "sparkdl":
            assert main(arguments) == 0, line
        else:
            request.getfixturevalue("spark")
            _, script, *arguments = without_spark_options(["train", *arguments])[0]
            assert (ROOT / script).exists()
            assert command.main([Path(script).stem, *arguments]) == 0, line
    runs = [RunDirectory(each.parent) for each in tmp_path.rglob("status.json")]
    assert {run.status()["state"] for run in runs} == {"finished"}
    assert [name for name in left if not Path(name).exists()] == []
