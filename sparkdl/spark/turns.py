"""Fits in one application take turns. Two that shared its slots could each wait for the other."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pyspark.sql import SparkSession

_turns: dict[str, "threading.RLock"] = {}


def is_connect(spark: SparkSession) -> bool:
    return type(spark).__module__.startswith("pyspark.sql.connect")


@contextmanager
def turn(spark: Any) -> Iterator[None]:
    application = spark.client.host if is_connect(spark) else "this process's"
    with _turns.setdefault(application, threading.RLock()):
        yield
