import io
import math
import re
import sys
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest

import sparkdl
from sparkdl import nn, ops
from sparkdl.display.charts import MOST_POINTS, Line, chart
from sparkdl.training.history import Record
from tests.job.runs import rows

CELL = """
import numpy as np, sparkdl
model = sparkdl.Model(sparkdl.nn.Linear(2, 2), (2,))
sparkdl.fit(model, (np.eye(2), np.arange(2)), epochs=2)
"""


def test_a_history_plots_itself_and_converts_to_a_table():
    model = sparkdl.Model(nn.Linear(2, 2), (2,))
    metrics = ["accuracy", "confusion_matrix"]
    history = sparkdl.fit(model, rows(), validation=rows(), metrics=metrics, progress=False)
    assert history.to_table().to_pylist() == [dict(each) for each in history.epochs]
    assert history.to_table("steps")["step"].to_pylist() == [1, 2, 3]
    assert len(history.to_table("recoveries")) == 0
    titles = [each.get("aria-label") for each in ElementTree.fromstring(history.plot())]
    assert titles == ["Loss", "Validation accuracy", "Learning rate", "Rows a second"]
    assert history.plot() in history._repr_html_()
    assert "0 steps" in sparkdl.History()._repr_html_()


class Columns(nn.Module):
    def __init__(self):
        self.table, self.head = nn.Embedding(5, 2), nn.Linear(None, 1)

    def forward(self, ids):
        return self.head(ops.cat([self.table(ids[:, i]) for i in range(2)], 1))


def test_a_summary_lists_slices_and_joins_once():
    rows = sparkdl.Model(Columns(), (2,)).summary().rows
    assert [(row["layer"], row["output"], row["parameters"]) for row in rows] == [
        ("table (Embedding)", "(2,)", 10),
        ("table (Embedding)", "(2,)", 0),
        ("network (Columns)", "(4,)", 0),
        ("head (Linear)", "(1,)", 5),
        ("total", "", 15),
    ]


def test_the_labels_cover_any_range_and_differ():
    random = np.random.default_rng(0)
    ranges = np.sort(random.normal(size=(20, 2)) * 10.0 ** random.integers(-30, 30, (20, 2)))
    for low, high in [*ranges.tolist(), (0, 0), (1, 1), (-3, -3), (1, 1 + 1e-6), (0, 1e300)]:
        labels = re.findall(
            "<text.*?>(.*?)<", chart("", [Line("", [0, 1], [low, high], "red")]).svg
        )
        assert labels[:2] == ["step 0", "1"]
        levels = [float(each.replace(",", "")) for each in labels[2:]]
        slack = 1e-8 * (levels[-1] - levels[0])
        assert 2 <= len(levels) == len(set(levels)) <= 8
        assert levels[0] - slack <= low <= high <= levels[-1] + slack


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", [r"$\frac$ and $x^2$", "</svg><b>&amp;", "精度", "{{ 1 + 1 }}"])
def test_a_name_stays_text_in_a_chart(name):
    history = sparkdl.History(epochs=[Record({"step": 1, f"val_{name}": 0.5})])
    assert f"Validation {name}" in ElementTree.fromstring(history.plot()).itertext()
    svg = chart("", [Line(name, [1], [0.5], "red")]).svg
    texts = {*ElementTree.fromstring(f"<svg xmlns:xlink='xlink'>{svg}</svg>").itertext()}
    assert {name, f"{name}: 0.5 at step 1"} <= texts


def test_a_chart_neither_follows_nor_changes_the_users_style():
    lines = [Line("", [1, 2], [3, 4], "red", marked=True)]
    expected = chart("", lines)
    with matplotlib.rc_context({"text.usetex": True, "ytick.color": "white", "font.size": 30}):
        before = matplotlib.rcParams.copy()
        assert chart("", lines) == expected
        assert dict.__eq__(matplotlib.rcParams, before)  # its own == would choose a backend


def test_a_terminal_gets_a_bar_and_a_line_for_each_epoch(monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    sparkdl.fit(sparkdl.Model(nn.Linear(2, 2), (2,)), rows(), epochs=2)
    assert re.search(r"50%\|.*\| epoch 1/2  step 1/2", terminal.getvalue())
    assert len(re.findall(r"epoch \d/2  loss .* rows/s\n", terminal.getvalue())) == 2


def test_a_long_line_is_averaged_and_gaps_are_left_out():
    steps = np.arange(10 * MOST_POINTS)
    assert Line("", steps, steps * 2, "red").points()[0].tolist() == [4.5, 9]
    assert Line("", [1, 2, 3], [None, 5, math.inf], "red").points().tolist() == [[2, 5]]
    assert chart("empty", [Line("", [1], [math.nan], "red")]) is None


@pytest.mark.full
def test_a_notebook_gets_one_bar_and_the_curves(tmp_path, monkeypatch):
    from jupyter_client.manager import KernelManager

    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    manager, messages = KernelManager(transport="ipc", ip=str(tmp_path / "kernel")), []
    manager.start_kernel()
    client = manager.client()
    try:
        client.start_channels()
        client.wait_for_ready(timeout=200)
        client.execute_interactive(CELL, output_hook=messages.append, timeout=200)
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    shown = {}
    for each in messages:
        shown.setdefault(each["msg_type"], []).append(each["content"])
    assert "error" not in shown
    (bar,), (result,) = shown["display_data"], shown["execute_result"]
    assert "application/vnd.jupyter.widget-view+json" in bar["data"]
    lines = "".join(each["text"] for each in shown["stream"]).splitlines()
    assert [line[:9] for line in lines] == ["epoch 1/2", "epoch 2/2"]
    assert "<svg" in result["data"]["text/html"]
