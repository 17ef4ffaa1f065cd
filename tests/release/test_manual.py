"""Each page's Python examples run as written, in order, given what the page takes for granted."""

import re
import shlex
from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import safetensors.numpy

import sparkdl
from sparkdl import nn, optim, zoo
from sparkdl.graph.primitive import PRIMITIVES
from sparkdl.job.cli.arguments import parser, without_spark_options
from sparkdl.job.config import load_config
from sparkdl.job.document import read_document
from sparkdl.primitives.registered import REGISTRY
from tests.conftest import ROOT
from tests.tables.rows import customers
from tests.zoo import checkpoints

PAGES = {
    path.stem: path.read_text("utf-8") for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
}
EXAMPLES = {
    name: re.findall(r"```python\n(.*?)```", text, re.DOTALL) for name, text in PAGES.items()
}


def shell_lines(text):
    blocks = re.findall(r"```(?:sh|console)\n(.*?)```", text, re.DOTALL)
    return "".join(blocks).replace("\\\n", "")


def write_encoder(folder):
    checkpoints.write(folder, "bert", "", max_position_embeddings=128)
    checkpoints.edit(folder / "tokenizer_config.json", model_max_length=128)


def small_problem(request, folder):
    data = np.random.default_rng(0).normal(size=(20, 4)), np.arange(20) % 10
    return {"model": sparkdl.Model(nn.Linear(4, 10), (4,)), "data": data, "held_out": data}


def readme(request, folder):
    (folder / "data").mkdir()
    pixels = np.random.default_rng(0).integers(256, size=(20, 784))
    rows = pa.table({"features": list(pixels), "label": np.arange(20) % 10})
    pq.write_table(rows, folder / "data" / "train.parquet")
    return {"spark": request.getfixturevalue("spark")}


def clusters(request, folder):
    given = small_problem(request, folder)
    sparkdl.fit(given["model"], given["data"], checkpoint_dir=folder / "earlier")
    return given | {"safetensors": safetensors, "path": max(folder.glob("earlier/*.safetensors"))}


def sequences(request, folder):
    return {"reviews": pa.table({"words": [["good", "tea"], ["stale"]], "stars": [1, 0]})}


def spark_ml(request, folder):
    spark = request.getfixturevalue("spark")
    rows = spark.range(20).selectExpr(
        "id", "id * 3 age", "id % 7 income", "id % 2 label", "array(id, 1, 2, 3) pixels"
    )
    rows.createOrReplaceTempView("scans")
    tables = dict.fromkeys(("train", "test", "frame"), rows)
    return small_problem(request, folder) | tables | {"spark": spark}


def tables(request, folder):
    return {"customers": customers(60), "spark": request.getfixturevalue("spark")}


def pytorch(request, folder):
    rows = request.getfixturevalue("spark").range(20)
    return {"train": rows.selectExpr("array(id, 1, 2, id % 3) features", "id % 3 label")}


def pretrained(request, folder):
    (folder / "weights").mkdir()
    weights = sparkdl.Model(zoo.resnet18(), (3, 32, 32)).state_dict()
    safetensors.numpy.save_file(weights, folder / "weights" / "model.safetensors")
    return {"pictures": (np.random.default_rng(0).random((2, 3, 96, 96)), np.arange(2))}


def text(request, folder):
    write_encoder(folder / "encoder")
    spark = request.getfixturevalue("spark")
    tickets = spark.range(20).selectExpr("repeat('card ', id) text", "string(id % 2) category")
    return {"spark": spark, "tickets": tickets}


def recommenders(request, folder):
    given = text(request, folder)
    rows = given["spark"].range(40)
    clicks = rows.selectExpr("id % 7 user", "id % 11 film", "string(id % 11 % 2) genre")
    faq = rows.limit(6).selectExpr("id", "repeat('my ', id) question", "repeat('card ', id) answer")
    return given | {"clicks": clicks, "later_clicks": clicks, "faq": faq}


GIVEN = {
    "README": readme,
    "architecture": small_problem,
    "clusters": clusters,
    "onnx": small_problem,
    "optimizers": small_problem,
    "pytorch": pytorch,
    "recommenders": recommenders,
    "sequences": sequences,
    "spark-ml": spark_ml,
    "tables": tables,
    "text": text,
    "zoo": pretrained,
}


@pytest.mark.parametrize("page", sorted(name for name in PAGES if EXAMPLES[name]))
def test_a_pages_examples_run_in_order(page, request, tmp_path, monkeypatch):
    given = GIVEN[page](request, tmp_path) if page in GIVEN else {}
    monkeypatch.chdir(tmp_path)
    program = "\n".join(EXAMPLES[page])
    # Places outside this machine, and those that the JVM would seek in its own directory.
    for place, here in {
        "s3://bucket/run": "run",
        "hdfs:///models/churn": "churn",
        "timm/resnet18.a1_in1k": "weights",
        "sentence-transformers/all-MiniLM-L6-v2": "encoder",
        "data/train.parquet": "data/train.parquet",
    }.items():
        program = program.replace(place, str(tmp_path / here))
    names = {"__name__": __name__, "sparkdl": sparkdl, "nn": nn, "optim": optim}
    with mock.patch.dict(PRIMITIVES), mock.patch.dict(REGISTRY):
        exec(program, names | given)


def test_the_manuals_commands_parse():
    shell = shell_lines("\n".join(PAGES.values()))
    lines = re.findall(r"^(?:\$ )?sparkdl (.*)", shell, re.MULTILINE)
    assert len(lines) > 20
    for line in lines:
        parser().parse_args(without_spark_options(shlex.split(line.partition(" #")[0]))[0])


def test_the_manuals_configurations_load(tmp_path):
    blocks = re.findall(r"```toml\n(.*?)```", "\n".join(PAGES.values()), re.DOTALL)
    assert blocks
    required = {"model": "model.network=zoo:mlp", "output": "output.dir=run"}
    for block in blocks:
        (path := tmp_path / "job.toml").write_text(block, "utf-8")
        given = read_document(path).keys() | ({"model"} if "[recommender]" in block else set())
        load_config(path, [required[name] for name in required.keys() - given])


@pytest.mark.parametrize("page", sorted(PAGES))
def test_a_pages_links_lead_somewhere(page):
    folder = ROOT if page == "README" else ROOT / "docs"
    targets = re.findall(r"\]\(([\w./-]+)[)#]", PAGES[page])
    assert [target for target in targets if not (folder / target).exists()] == []


def test_the_readme_lists_every_page():
    assert [name for name in PAGES if f"docs/{name}.md" not in PAGES["README"]] == ["README"]
