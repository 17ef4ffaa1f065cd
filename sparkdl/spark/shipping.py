"""Calling our code on executors, with a clear error if it is not there."""

import importlib
import pickle
import re
from collections.abc import Callable
from typing import Any

from sparkdl._version import VERSION

# Spark carries an executor's exception as text alone, so its type is known by its name.
_ERROR_TYPE = "SparkdlUnavailable"


def shipped(function: Callable[..., Any], *arguments: object) -> Callable[..., Any]:
    """`function`, to be given `arguments` before its own.

    Spark sends a nested function by value, so this one needs nothing of ours until it has looked.
    """
    payload, version, error_type = pickle.dumps((function, arguments)), VERSION, _ERROR_TYPE

    def call(*own: object) -> Any:
        try:
            found = f"version {importlib.import_module('sparkdl').__version__}"
            if found == f"version {version}":
                target, given = pickle.loads(payload)  # which imports the kernels and the rest
        except (ImportError, AttributeError) as error:
            found = f"{type(error).__name__}: {error}".replace("\n", " ")
        if found != f"version {version}":
            raise type(error_type, (RuntimeError,), {})(
                "sparkdl is not usable on an executor: "
                f"the driver has version {version}, and the executor gives {found}. "
                "Install the same version on every node, or run "
                "`sparkdl pack environment.tar.gz` "
                "and submit with --archives environment.tar.gz#environment "
                "--conf spark.pyspark.python=./environment/bin/python"
            )
        return target(*given, *own)

    return call


def explain_absence(error: Exception) -> None:
    """Raise the executor's own complaint, without Spark's stack traces, if that is the cause."""
    if found := re.search(rf"\b{_ERROR_TYPE}: (.+)", str(error)):
        raise RuntimeError(found[1]) from None
