import pickle
import re
import shutil
import sys
import tracemalloc
from html.parser import HTMLParser
from pathlib import Path
from unittest import mock

import numpy as np
import pyarrow as pa
import pytest

import sparkdl
from sparkdl import nn
from sparkdl.job.recording import findings, scores
from sparkdl.job.report import write_report
from sparkdl.job.run_directory import FINDINGS, STATUS
from sparkdl.spark import delivery, shipping
from sparkdl.training.config import TrainConfig
from tests.job.runs import rows, train

HOSTILE = "\"'><img src=x onerror=alert(1)><b id=injected>&amp;"
CLOSING = "</title></style></script></svg><script>alert(1)</script>"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = [], []
        with open(path, encoding="utf-8") as file:
            self.feed(file.read())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.texts.append(text.strip())

    def count(self, name):
        return sum(tag == name for tag, _ in self.tags)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """A table, pictures and an autoencoder, with markup in every name that a user chooses."""
    folder = tmp_path_factory.mktemp("runs")
    table = train(folder / HOSTILE, rows((HOSTILE, CLOSING), CLOSING), features=CLOSING)
    recovery = {"step": 3, "cause": HOSTILE, "seconds": 1.5, "tasks": 2, "exact": True}
    table.write_document(STATUS, table.status() | {"recoveries": [recovery]})
    pixels = np.random.default_rng(0).random((40, 16)).tolist()
    images = pa.table({"features": pixels, "label": [HOSTILE, CLOSING] * 20})
    classifier = sparkdl.Model(nn.Sequential(nn.Flatten(), nn.Linear(16, 2)), (1, 4, 4))
    autoencoder = sparkdl.Model(nn.Conv2d(1, 1, 1), (1, 4, 4))
    return [
        table,
        train(folder / "a/same", images, 0.05, classifier),
        train(folder / "b/same", images, 0.05, autoencoder, loss="mse", label="features"),
    ]


def test_the_report_has_each_section_and_names_stay_text(runs):
    assert write_report([runs[0].location]) == runs[0].report
    page = Page(runs[0].report)
    assert set(page.texts) >= {
        *("Loss", "Validation accuracy", "Learning rate", "Rows a second", "Confusion matrix"),
        *("Worst predictions", "Time in a step", "Time per layer", "Recoveries and skipped rows"),
        *("Beside a constant guess", "ROC", "Precision and recall", "Calibration"),
        *("finished", "optimizer.lr", HOSTILE, CLOSING),
    }
    assert (page.count("img"), page.count("script"), page.count("svg")) == (0, 1, 7)


def test_images_are_shown_as_pictures(runs):
    assert [Page(run.report).count("img") for run in runs[1:]] == [12, 36]


def test_several_runs_are_overlaid_with_what_differs(runs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    written = write_report([run.location for run in runs])
    assert written == str(tmp_path / "comparison.html")
    page = Page(written)
    assert {HOSTILE, "a/same", "b/same", "optimizer.lr", "0.02", "0.05"} <= set(page.texts)
    assert "training.batch_size" not in page.texts
    curves = [tag for tag, each in page.tags if each.get("id", "").startswith("curve-")]
    assert len(curves) == 3 * 4 + 2  # the autoencoder has no accuracy


def test_only_an_earlier_report_is_replaced(runs, tmp_path):
    for run in runs[:2]:
        write_report([run.location], tmp_path / "page.html")
    assert Page(tmp_path / "page.html").count("img") == 12
    (tmp_path / "page.html").write_text("<title>mine</title>")
    with pytest.raises(ValueError, match="is no report"):
        write_report([runs[0].location], tmp_path / "page.html")
    assert (tmp_path / "page.html").read_text() == "<title>mine</title>"


def test_mistakes_are_refused(runs, tmp_path):
    with pytest.raises(ValueError, match="holds no run"):
        write_report([str(tmp_path)])
    with pytest.raises(ValueError, match=r"ends in \.html"):
        write_report([runs[0].location], str(tmp_path / "job.toml"))
    with pytest.raises(ValueError, match="1 to 8 runs"):
        write_report([])
    shutil.copytree(runs[0].location, tmp_path / "copy")
    (tmp_path / "copy/metrics.jsonl").write_text('{"record": "step"}\n')
    with pytest.raises(ValueError, match="damaged"):
        write_report([str(tmp_path / "copy")])


def test_mlflow_is_asked_for_by_name(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "mlflow", None)
    with pytest.raises(ValueError, match="pip install mlflow"):
        train(tmp_path, experiment="trials")


@pytest.mark.full
def test_mlflow_gets_a_resumed_run_once(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("DO_NOT_TRACK", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")
    monkeypatch.chdir(tmp_path)
    from mlflow import MlflowClient

    for epochs in 1, 2:
        run = train(tmp_path / "run", epochs=epochs, experiment="trials")
    client = MlflowClient()
    (logged,) = client.search_runs([client.get_experiment_by_name("trials").experiment_id])
    assert (logged.info.run_name, logged.info.status) == ("run", "FINISHED")
    assert logged.data.params["optimizer.lr"] == "0.02"
    assert logged.data.metrics["validation/accuracy"] == 0.99
    losses = {each["step"]: each["loss"] for each in run.records() if each["record"] == "step"}
    points = client.get_metric_history(logged.info.run_id, "train/loss")
    assert sorted((each.step, each.value) for each in points) == [
        (step, losses[step]) for step in (1, 10, 20, 30, 40, 50)
    ]


@pytest.mark.full
def test_chromium_shows_it_with_no_error_and_no_request(runs, tmp_path):
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium")
    assert chromium, "install Debian's package chromium"
    reports = [write_report([run.location], tmp_path / f"{i}.html") for i, run in enumerate(runs)]
    reports.append(write_report([run.location for run in runs], tmp_path / "all.html"))
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_context(offline=True).new_page()
        page.set_default_timeout(120_000)
        noise, requests = [], []
        for event in "console", "pageerror", "dialog":
            page.on(event, lambda message: noise.append(message))
        page.on("request", lambda request: requests.append(request.url))
        for report in reports:
            page.goto(f"file://{report}")
            assert HOSTILE in page.inner_text("main") or report == reports[2]  # has no classes
            assert page.locator("#injected").count() == 0
            assert page.locator("#curve-0").first.bounding_box()["width"] > 100
            assert page.evaluate("[...document.images].every(each => each.naturalWidth == 4)")
            assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        assert [url for url in requests if not url.startswith("data:")] == [
            f"file://{report}" for report in reports
        ]

        live = (tmp_path / "0.html").read_text().replace('finished">finished', 'running">running')
        for until, badge in (10**11, "running"), (0, "no news"):
            aged = re.sub(r'fresh-until="\d+"', f'fresh-until="{until}"', live)
            (tmp_path / "live.html").write_text(aged)
            page.goto((tmp_path / "live.html").as_uri())
            assert page.inner_text(".badge") == badge
        assert noise == []


class TwoOutputs(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.size, self.kind = nn.Embedding(5, 2), nn.Linear(4, 1), nn.Linear(4, 3)
        self.flatten = nn.Flatten()

    def forward(self, tokens):
        hidden = self.flatten(self.embed(tokens))
        return self.size(hidden), self.kind(hidden)


def test_the_output_with_classes_is_the_one_examined(tmp_path):
    data = pa.table({"features": [[1, 2]] * 8, "size": [0.5] * 8, "kind": [2] * 8})
    arguments = {"loss": ["mse", "cross_entropy"], "label": ["size", "kind"]}
    run = train(tmp_path, data, 0.2, sparkdl.Model(TwoOutputs(), (2,)), epochs=5, **arguments)
    assert run.document(FINDINGS)["predictions"]["confusion"] == [[2, 2, 8]]
    assert {"Validation accuracy_1", "1, 2"} <= set(Page(run.report).texts)


def test_a_mask_counts_each_pixel_that_is_not_ignored(tmp_path):
    data = pa.table({"features": [[1.0] * 16] * 8, "label": [[1] * 10 + [-100] * 6] * 8})
    run = train(tmp_path, data, 0.5, sparkdl.Model(nn.Conv2d(1, 2, 1), (1, 4, 4)), epochs=5)
    assert run.document(FINDINGS)["predictions"]["confusion"] == [[1, 1, 80]]
    assert Page(run.report).count("img") == 3 * 8


def report_of(found, folder):
    run = train(folder / "run", epochs=1)
    run.write_document(FINDINGS, found)
    return Path(write_report([run.location])).read_text("utf-8")


@pytest.mark.parametrize("where", ["here", "on Spark"])
def test_thousands_of_classes_leave_the_commonest_mistakes_exact(request, where, tmp_path):
    """The model takes each row for its feature. Nearly every row is a mistake of its own."""
    classes, random = 5000, np.random.default_rng(0)
    pairs = [*random.integers(100, classes, (3000, 2)), *[(7, 9)] * 30, *[(7, 7)] * 90]
    label, guess = random.permutation(pairs).T
    model = sparkdl.Model(nn.Linear(1, classes), (1,), dtype="float64")
    each = np.arange(classes)
    model.load_state_dict({"weight": 2.0 * each[:, None], "bias": -(each**2.0)})
    data = pa.table({"features": guess.astype(float), "label": label})
    if where == "on Spark":
        data = request.getfixturevalue("spark").createDataFrame(data.to_pandas()).repartition(3)

    tracemalloc.start()
    found = findings.predictions(model, data, TrainConfig.of(model, True), len(label))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(label) * classes * 8 / 2  # half of the scores of all rows
    assert len(found["predictions"]["confusion"]) == 1000
    assert found["predictions"]["rows"] == len(label)
    assert len(found["predictions"]["worst"]) == 12
    shown = report_of(found, tmp_path)
    assert re.findall("<td.*?>(.*?)<", shown.partition("Commonest mistakes")[2])[:4] == [
        "7",
        "9",
        "30",
        "25.0%",
    ]


def test_a_large_model_is_no_part_of_the_query_that_analyzes_it(spark, monkeypatch):
    """There it would pass through the JVM's heap."""
    monkeypatch.setattr(delivery, "LARGEST_INLINE", 100)
    monkeypatch.setattr(shipping, "shipped", shipped := mock.Mock(wraps=shipping.shipped))
    model = sparkdl.Model(nn.Linear(1, 5000), (1,))
    data = spark.range(3, numPartitions=1).selectExpr("1.0d AS features", "id AS label")
    found = findings.predictions(model, data, TrainConfig.of(model, True), 3)["predictions"]
    assert found["confusion"] == [[label, model.predict([1.0]).argmax(), 1] for label in range(3)]
    assert len(pickle.dumps(shipped.call_args.args)) < 5000


def test_findings_without_totals_have_every_pair(tmp_path):
    pairs = [[0, 0, 3], [0, 1, 1], [1, 1, 4]]
    found = {"confusion": pairs, "class_names": None, "rows": 8, "part": "validation"}
    assert "25.0%" in report_of({"predictions": found | {"worst": []}}, tmp_path)


def test_the_curves_and_the_constant_guess_are_scikit_learns():
    from sklearn import metrics

    random = np.random.default_rng(0)
    chance = random.beta(0.5, 2, 20_000)
    label = (random.random(20_000) < chance) * 1
    logs = np.log([1 - chance, chance]).T
    parts = (scores.of_classes(label[half::2], logs[half::2]) for half in range(2))
    (curve,) = scores.curves(sums := scores.added(*parts))
    assert curve["area"] == pytest.approx(metrics.roc_auc_score(label, chance), abs=5e-4)
    precision = metrics.average_precision_score(label, chance)
    assert curve["average_precision"] == pytest.approx(precision, abs=5e-3)
    np.testing.assert_allclose(*curve["calibration"], atol=0.04)
    accuracy, loss = (row[1:] for row in scores.comparison(sums))
    assert accuracy == pytest.approx([np.mean((chance > 0.5) == label), 1 - label.mean()])
    guesses = chance, np.full(len(label), label.mean())
    assert loss == pytest.approx([metrics.log_loss(label, each) for each in guesses])
    ((_, *errors),) = scores.comparison(scores.of_quantities(label[:, None], chance[:, None]))
    assert errors == pytest.approx([metrics.root_mean_squared_error(label, x) for x in guesses])


@pytest.mark.parametrize(("classes", "curves"), [(2, [1]), (3, [0, 1]), (9, [None])])
def test_only_a_class_that_some_rows_have_gets_a_curve(classes, curves):
    sums = scores.of_classes(np.arange(2), np.full((2, classes), -np.log(classes)))
    assert [each["class"] for each in scores.curves(sums)] == curves
