"""Where a submitted job keeps its run."""

import json
import os
import subprocess
import sys

import pytest

import sparkdl
from sparkdl.job.run_directory import RunDirectory
from sparkdl.job.submit import local_options, spark_submit
from tests.checkpoints.lake import settings

pytestmark = pytest.mark.full

# Each job in turn, with its own session, in one JVM.
JOBS = """
import json, sys
from sparkdl.job.command import main

for job in json.loads(sys.argv[1]):
    print("exit code", main(job), flush=True)
"""


def submitted(config, script, properties, *jobs):
    (config.parent / "jobs.py").write_text(script)
    given = [word for pair in properties.items() for word in ("--conf", "=".join(pair))]
    jobs = json.dumps([[name, str(config), *rest] for name, *rest in jobs])
    return subprocess.run(
        [spark_submit(), *local_options(2), *given, "jobs.py", jobs],
        env=os.environ | {"PYSPARK_DRIVER_PYTHON": sys.executable},
        cwd=config.parent,
        capture_output=True,
        text=True,
    ).stdout


def test_a_run_lives_in_a_file_system_that_only_spark_has(config):
    (lake := config.parent / "lake").mkdir()
    place = "--set=output.dir=lake:/team/run"
    printed = submitted(
        config,
        JOBS,
        {f"spark.hadoop.{key}": value for key, value in settings(lake).items()},
        ["train", place],
        ["train", place, "--set=training.epochs=4"],
        ["evaluate", place],
    )
    assert printed.count("exit code 0") == 3, printed
    assert '"accuracy": 1.0' in printed
    assert not (config.parent / "lake:").exists()
    run = RunDirectory(lake / "team/run")
    assert run.status()["state"] == "finished"
    assert [each["step"] for each in run.records() if each["record"] == "step"] == [*range(1, 17)]
    log = run.read("run.log")
    assert (b"epoch 1/3" in log, b"epoch 1/4" in log, b"epoch 4/4" in log) == (True, False, True)
    assert b"Confusion" in run.read("report.html")
    assert len(list(run.path.glob("tensorboard/events*"))) == 1
    assert sparkdl.load(run.model).input_shape == (2,)


@pytest.mark.parametrize(
    "mark", [("spark.submit.deployMode", "cluster"), ("spark.kubernetes.submitInDriver", "true")]
)
def test_a_relative_place_is_refused_in_cluster_mode(config, mark):
    """The mark is set as YARN's master and the driver's pod set it, before the job runs."""
    marking = (
        "from pyspark import SparkContext; SparkContext._ensure_initialized(); "
        f"SparkContext._jvm.System.setProperty{mark}"
    )
    mounted = f"--set=output.dir={config.parent / 'mounted'}"
    printed = submitted(
        config,
        marking + JOBS,
        {},
        ["train"],
        ["train", mounted, "--set=training.checkpoint_dir=saves"],
        ["train", mounted, "--set=model.network=absent"],
    )
    assert "output.dir: in cluster deploy mode, 'run' is in the driver's container" in printed
    assert "--set training.checkpoint_dir=hdfs:///" in printed
    assert "model.network: expected" in printed
    assert not (config.parent / "run").exists()
