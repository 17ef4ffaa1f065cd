"""Some libraries serve the driver alone, so an executor neither needs them nor waits for them."""

import subprocess
import sys

import pytest

from sparkdl import nn
from sparkdl.spark.ml.estimators import NeuralClassifier

FOR_THE_DRIVER = {"clevercsv", "jinja2", "markupsafe", "matplotlib", "pooch", "pydantic", "tqdm"}


@pytest.mark.parametrize("use", ["", "sparkdl.fit, sparkdl.History(), sparkdl.load"])
def test_importing_sparkdl_loads_none_of_them(use):
    code = f"import sys, sparkdl\n{use}\nprint(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "sparkdl" in loaded
    assert FOR_THE_DRIVER.isdisjoint(loaded)


def test_no_executor_imports_one(spark, job, config, tmp_path, monkeypatch):
    """Executors find a stand-in for each library first, which leaves a mark when it is imported."""
    stand_ins = tmp_path / "stand-ins"
    stand_ins.mkdir()
    for name in FOR_THE_DRIVER:
        (stand_ins / f"{name}.py").write_text("open(__file__ + '.imported', 'w').close()")
    monkeypatch.setitem(spark.sparkContext.environment, "PYTHONPATH", str(stand_ins))

    def imported():
        return [path.name.split(".")[0] for path in stand_ins.glob("*.imported")]

    job("train", config)
    assert "Worst predictions" in (tmp_path / "run/report.html").read_text("utf-8")
    job("evaluate", config)
    job("predict", config, tmp_path / "test.parquet", tmp_path / "scored")
    rows = spark.read.parquet(str(tmp_path / "test.parquet"))
    model = NeuralClassifier(network=nn.Linear(2, 2), epochs=1).fit(rows)
    assert len(model.transform(rows).collect()) == 40
    assert imported() == []

    def importing(batches):
        import pooch  # noqa: F401

        yield from batches

    spark.range(1).mapInArrow(importing, "id long").collect()
    assert imported() == ["pooch"]
