"""A real Spark Connect server on loopback, and a `spark` fixture that can be its client.

PySpark chooses between classic and Connect for a whole process, so test_connect.py runs the other
tests again in a process that has SPARK_REMOTE set.
"""

import os
import socket
import subprocess
import sys
from contextlib import contextmanager

import pytest
from pyspark.sql import SparkSession

REMOTE = os.environ.get("SPARK_REMOTE")
classic_only = pytest.mark.skipif(bool(REMOTE), reason="looks inside the SparkContext")


@pytest.fixture(scope="session")
def spark(request):
    return SparkSession.builder.getOrCreate() if REMOTE else request.getfixturevalue("spark")


@contextmanager
def server(folder):
    """Gives its address. It lives until its standard input is closed."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", __name__, str(port)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=folder, text=True, **pipes) as process:
        assert "ready\n" in process.stdout, "the Connect server did not start"
        yield f"sc://127.0.0.1:{port}"


if __name__ == "__main__":
    settings = {
        "spark.plugins": "org.apache.spark.sql.connect.SparkConnectPlugin",
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": sys.argv[1],
        "spark.driver.host": "127.0.0.1",
        "spark.log.level": "OFF",
        "spark.sql.shuffle.partitions": "3",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    with SparkSession.builder.master("local[3]").config(map=settings).getOrCreate():
        print("ready", flush=True)
        sys.stdin.read()
