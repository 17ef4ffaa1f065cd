"""A Spark application with a master of its own, whose driver is a child process."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from pathlib import Path

import psutil
import pyspark
from pyspark.sql import SparkSession

PATIENCE = 1800  # seconds for one call
TWO_EXECUTORS = "local-cluster[2,1,1024]"
QUICK_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"


class Application:
    """`call(function)` runs `function(spark)` on the driver, which restarts if it was killed."""

    def __init__(self, folder, master, settings=None):
        self._start = (Path(folder), master, settings or {})
        self._pool = None

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def call(self, function, *arguments, patience=PATIENCE, **named):
        if self._pool is None:
            self._pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
            self._driver = psutil.Process(self._pool.submit(_start, *self._start).result(patience))
        self._family = self._driver.children(recursive=True)
        try:
            return self._pool.submit(_call, function, arguments, named).result(patience)
        except BrokenProcessPool:
            self.close()
            raise

    def close(self):
        if self._pool is None:
            return
        family = set()
        for process in (self._driver, *self._family):
            with suppress(psutil.NoSuchProcess):
                family |= {process, *process.children(recursive=True)}
        for process in family:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self._pool.shutdown()
        self._pool = None


def spark_home(folder):
    """Links to PySpark's own, since a standalone worker writes into it."""
    home = Path(folder, "spark")
    if not home.exists():
        home.mkdir()
        for name in ("bin", "jars", "python"):
            (home / name).symlink_to(Path(pyspark.__file__).with_name(name))
    return home


def _start(folder, master, settings):
    global _spark
    log = os.open(folder / "driver.log", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    os.dup2(log, 2)
    os.environ["SPARK_HOME"] = str(spark_home(folder))
    os.environ["SPARK_LOCAL_DIRS"] = str(folder)
    defaults = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.extraJavaOptions": QUICK_JVM,
        "spark.executor.extraJavaOptions": QUICK_JVM,
        "spark.executorEnv.PYTHONPATH": os.environ.get("PYTHONPATH", ""),
        "spark.deploy.maxExecutorRetries": "-1",
        "spark.master.rest.enabled": "false",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.warehouse.dir": str(folder / "warehouse"),
    }
    builder = SparkSession.builder.config(map=defaults | settings)
    _spark = (builder.master(master) if master else builder).getOrCreate()
    return os.getpid()


def _call(function, arguments, named):
    return function(_spark, *arguments, **named)
