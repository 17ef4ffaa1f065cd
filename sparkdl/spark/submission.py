"""What spark-submit has set up for this process, whether or not a session has started."""

import os
from typing import Any

from pyspark import SparkContext


def submitted_jvm() -> Any | None:
    """The JVM that started this process, whose system properties are Spark's configuration."""
    if "PYSPARK_GATEWAY_PORT" not in os.environ:
        return None
    SparkContext._ensure_initialized()
    return SparkContext._jvm


def in_cluster_mode() -> bool:
    """Kubernetes submits the job again inside the driver's pod, in client mode and with a mark."""
    if (jvm := submitted_jvm()) is None:
        return False
    marks = {"spark.submit.deployMode": "cluster", "spark.kubernetes.submitInDriver": "true"}
    return any(jvm.java.lang.System.getProperty(key) == value for key, value in marks.items())
