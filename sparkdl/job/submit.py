"""Runs a job through spark-submit, with this interpreter on the driver and the executors."""

import importlib.util
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path


def submit(arguments: Sequence[str], spark_options: Sequence[str], log: Path) -> None:
    """`arguments` are the job's, from its name on. Spark's own messages go to `log`."""
    if "JAVA_HOME" not in os.environ and shutil.which("java") is None:
        raise ValueError("Spark needs Java 17 or later; install it (openjdk-17-jre-headless)")
    script = Path(__file__).with_name("__main__.py")
    command = [str(spark_submit()), *spark_options, str(script), *arguments]
    with log.open("wb") as file:
        # spark-submit passes all that Python prints to stdout, and keeps stderr for the JVM.
        code = subprocess.call(
            command, stderr=file, env={"PYSPARK_PYTHON": sys.executable, **os.environ}
        )
    if code != 0:
        raise ValueError(f"spark-submit ended with code {code}; Spark's log is {log}")


def local_options(cores: int | None = None) -> list[str]:
    """Spark on this machine alone, listening on loopback. None: all its cores."""
    return [
        *("--master", f"local[{cores or '*'}]"),
        *("--driver-memory", "2g"),
        *("--conf", "spark.driver.host=127.0.0.1"),
        *("--conf", "spark.ui.enabled=false"),
    ]


def spark_submit() -> Path:
    """The script of the Spark that `SPARK_HOME` names, or else of the installed PySpark."""
    spec = importlib.util.find_spec("pyspark")
    if spec is None or spec.origin is None:
        raise ValueError("PySpark is not installed; install it with pip")
    return Path(os.environ.get("SPARK_HOME") or Path(spec.origin).parent, "bin", "spark-submit")
