"""The scoring job and a Spark ML save, at several places. It writes outcomes.json."""

import io
import json
import sys
from contextlib import redirect_stderr
from pathlib import Path
from unittest.mock import patch

from pyspark.sql import SparkSession

from sparkdl.job.command import main
from sparkdl.spark import NeuralRegressionModel
from tests.checkpoints import run
from tests.cluster.hosts import wait_until


def predict(*arguments):
    with redirect_stderr(io.StringIO()) as errors:
        code = main(["predict", sys.argv[1], *arguments, *sys.argv[2:]])
    return code, errors.getvalue() if code else ""


def save(path):
    try:
        NeuralRegressionModel(run.model()).save(str(path))
    except ValueError as error:
        return str(error)
    return ""


if __name__ == "__main__":
    here = Path.cwd()
    spark = SparkSession.builder.config("spark.sql.warehouse.dir", "warehouse").getOrCreate()
    executors = spark.sparkContext._jsc.sc().statusTracker().getExecutorInfos
    wait_until(lambda: len(executors()) == 3, "the driver and both executors")
    spark.sql(f"CREATE DATABASE own LOCATION 'file:{here}/own'")
    outcomes = {
        "shared": predict("halves", "scored"),
        "shared csv": predict("halves", "scored [1].csv"),
        "shared table": predict("halves", "table:scored"),
        "path": predict("halves", "own/refused"),
        "uri": predict("halves", f"file://{here}/own/refused.csv"),
        "one executor": predict("halves", "partly/refused"),
        "overwrite": predict("halves", "own/earlier", "--overwrite"),
        "table": predict("halves", "table:own.refused_table"),
        "source": predict("own/halves", "unread"),
    }
    with patch("sparkdl.spark.sources.disks._try_writing"):  # as if these executors came later
        outcomes["after the trial"] = predict("halves", "own/late")
    outcomes["shared stage"] = save(here / "stage")
    outcomes["stage"] = save(here / "own/stage")
    Path("outcomes.json").write_text(json.dumps(outcomes))
