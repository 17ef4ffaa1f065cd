"""`sparkdl doctor`: a line for each thing that training needs, up to the first that is amiss."""

import platform
from collections import Counter

import sparkdl
from sparkdl.engine.cpu import instruction_set, usable_cores
from sparkdl.job.config import Config
from sparkdl.job.submit import java_version, spark_submit
from sparkdl.spark import probe
from sparkdl.spark.resources import driver_address, setting
from sparkdl.spark.session import job_session

TIMEOUT = 60.0  # seconds that executors get, unless a configuration says


def examine_this_machine() -> None:
    _say("sparkdl", f"{sparkdl.__version__} on Python {platform.python_version()}")
    _say("Kernels", f"{instruction_set()}, {usable_cores()} cores")
    _say("Java", java_version())
    _say("spark-submit", spark_submit())


def run(config: Config | None = None) -> None:
    cluster = config.training.get("cluster") if config else None
    cluster = cluster or sparkdl.Cluster(timeout=TIMEOUT)
    with job_session("sparkdl doctor") as spark:
        _say("Spark", f"{spark.version}, {setting(spark, 'spark.master')}")
        found = probe.executors(spark, cluster.timeout)
        for description, tasks in sorted(Counter(found).items()):
            _say("Executors", f"import sparkdl on {description} ({tasks} of {len(found)} tasks)")
        # A real fit, since nothing less uses the channel's address, ports and encryption.
        rows = spark.range(64).selectExpr("id / 64 AS features", "id % 2 AS label")
        model = sparkdl.Model(sparkdl.nn.Linear(1, 2), (1,))
        sparkdl.fit(model, rows, batch_size=2**14, epochs=1, progress=False, cluster=cluster)
        _say("Channel", f"executors reach the driver at {driver_address(spark, cluster).host}")
    print("All is well.")


def _say(subject: str, finding: object) -> None:
    print(f"{subject:<14}{finding}", flush=True)
