"""Texts in CSV files, the jobs and `sparkdl init`."""

import csv
import json
from types import SimpleNamespace

import pytest

from sparkdl import optim
from sparkdl.files.csv_layout import HEAD_LINES
from sparkdl.job.cli.init.profile import Profile
from sparkdl.job.cli.init.proposal import propose
from sparkdl.job.config import load_config
from sparkdl.spark import sources
from tests.job.conftest import job
from tests.texts import sentences, text_model

__all__ = ["job"]

AWKWARD = ['a "fig",\nmy plum', "", "007", "null", "=1+1 <b>saw</b> & C:\\", "東; köln"]

CONFIG = """
[data]
train = "rows.csv"
features = "text"
[model]
network = "model"
[optimizer]
name = "adam"
lr = 0.05
[training]
batch_size = 32
epochs = 8
workers = 2
[output]
dir = "run"
escape_formulas = false
"""


def write(path, header, rows):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, *rows])


def read(spark, path, **options):
    columns = sources.ColumnSpec((("text",),), ("label",))
    frame, _ = sources.read(
        spark, sources.SourceSpec(str(path), columns, sentences=True, **options)
    )
    return [row.text for row in frame.collect()]


def test_a_cell_stays_text_whatever_the_first_lines_hold(spark, tmp_path):
    texts = ["12"] * HEAD_LINES + AWKWARD
    write(tmp_path / "rows.csv", ["text", "label"], [(text, "a") for text in texts])
    assert read(spark, tmp_path / "rows.csv") == texts


def test_a_damaged_row_is_null_and_not_empty(spark, tmp_path):
    (path := tmp_path / "rows.csv").write_text("text,label\nfig,saw,a\n\ufffd,a\n,a\n", "utf-8")
    assert read(spark, path, skip_invalid=True) == [None, None, ""]
    stated = sources.CsvOptions(encoding="utf-8")
    assert read(spark, path, skip_invalid=True, csv=stated) == [None, "\ufffd", ""]


@pytest.mark.usefixtures("spark")
def test_the_jobs_go_from_a_csv_file_to_predictions(job, tmp_path):
    texts, topics = sentences(120)
    texts += [*AWKWARD, AWKWARD[4]]  # With two labels, one of its rows is among the worst.
    topics += [*["fruit"] * 5, "city", "tool"]
    write(rows := tmp_path / "rows.csv", ["text", "label"], zip(texts, topics, strict=True))
    text_model().save(tmp_path / "model")
    (config := tmp_path / "job.toml").write_text(CONFIG)
    assert "ready to train" in job("check", config)
    job("train", config)
    assert json.loads(job("evaluate", config, rows))["accuracy"] > 0.95
    report = (tmp_path / "run" / "report.html").read_text("utf-8")
    assert "=1+1 &lt;b&gt;saw&lt;/b&gt; &amp; C:\\" in report
    job("predict", config, rows, tmp_path / "out.csv")
    (part,) = (tmp_path / "out.csv").glob("part-*")
    with part.open(encoding="utf-8", newline="") as file:
        written = list(csv.DictReader(file))
    assert [row["text"] for row in written] == texts
    assert [row["prediction"] for row in written[:120]] == topics[:120]


@pytest.mark.usefixtures("spark")
def test_init_proposes_an_encoder_for_sentences(job, tmp_path):
    rows = [
        (f"Mr John Smith {i}", f"card {i} has not arrived", "ab"[i % 2], "xy"[i % 3 % 2])
        for i in range(300)
    ]
    rows[200] = "Jo", "it is late,\nvery late, I say, too late", "a", "x"
    write(tmp_path / "rows.csv", ["name", "text", "channel", "label"], rows)
    said = job("init", tmp_path / "rows.csv", "--output", tmp_path)
    assert "300 rows. The label 'label' is one of 2 classes.\nSentences: 'text'" in said
    assert "Left out 'channel': the encoder takes the sentences alone" in said
    assert not (tmp_path / "network.py").exists()
    config = load_config(tmp_path / "train.toml")
    assert (config.data.columns.features, config.model.network) == (["text"], "zoo:pretrained")
    source = "sentence-transformers/all-MiniLM-L6-v2"
    assert config.model.arguments == {"source": source, "classes": 2, "max_length": 128}
    assert config.training["optimizer"] == optim.AdamW(optim.Warmup(optim.PolynomialLR(2e-4), 8))


def prose(name, words=9, distinct=500):
    return Profile(name, "text", "string", distinct=distinct, words=words, common_words=words - 1)


NAMES = Profile("name", "text", "string", distinct=500, words=4)
NUMBERS = [Profile(name, "number", "double") for name in "wxyz"]


@pytest.mark.parametrize(
    ("others", "texts", "left_out"),
    [
        ([prose("a"), prose("b", 5), prose("c", 20)], ["a", "c"], ["b"]),
        ([prose("a"), *NUMBERS], [], ["a"]),
        ([prose("a", distinct=5)], [], []),
        ([NAMES, NUMBERS[0]], [], ["name"]),
        ([NAMES, prose("a")], ["a"], ["name"]),
        ([NAMES], ["name"], []),
    ],
    ids=["pair", "remarks", "categories", "names", "names and sentences", "headlines"],
)
def test_which_columns_are_taken_for_sentences(others, texts, left_out):
    def measure(names):
        unique = {each.name: "it is an id" for each in others if each.distinct == 500}
        return SimpleNamespace(names=set(names) - set(unique)), unique

    chosen = propose(500, Profile("label", "text", "string", distinct=2), others, None, measure)
    assert ([each.name for each in chosen.texts], list(chosen.left_out)) == (texts, left_out)
