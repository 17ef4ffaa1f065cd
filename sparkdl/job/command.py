"""What runs on Spark's driver: a job by its arguments, and the exit code of what befalls it."""

import importlib
import logging
import sys
import warnings
from collections.abc import Callable, Sequence

from sparkdl.job.cli.arguments import parser
from sparkdl.job.failures import explain
from sparkdl.job.termination import TERMINATED, Terminated

INTERRUPTED = 130

_HOMES = {"init": "cli.init", "check": "cli.check", "doctor": "cli.doctor"}


def main(arguments: Sequence[str], in_process: bool = False) -> int:
    """`in_process`, the job reads its rows itself, and starts no Spark."""
    options = vars(parser().parse_args(arguments))
    name = options.pop("command")
    options |= {"in_process": True} if in_process else {}
    # These print the JVM's stack for an error that is then raised too.
    for logger in "DataFrameQueryContextLogger", "SQLQueryContextLogger":
        logging.getLogger(logger).disabled = True

    def run() -> None:
        # Imported only now, so that --help does not wait for Spark.
        from sparkdl.job.config import load_config

        if "config" in options:
            path, settings = options["config"], options.pop("settings")
            if settings and not path:
                raise ValueError("--set: expected a CONF.toml whose keys it replaces")
            options["config"] = path and load_config(path, settings)
        if name != "doctor" and getattr(options.get("config"), "recommender", None):
            getattr(importlib.import_module("sparkdl.job.recommender"), name)(**options)
        else:
            importlib.import_module(f"sparkdl.job.{_HOMES.get(name, name)}").run(**options)

    return exit_code(run)


def exit_code(action: Callable[[], object]) -> int:
    """Runs `action`. Whatever goes wrong gets a few lines, and no traceback."""
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: print(f"warning: {message}", file=sys.stderr)
            warnings.filterwarnings("ignore", category=FutureWarning, module="pyspark")
            action()
    except Terminated:
        return TERMINATED
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return INTERRUPTED
    except Exception as error:
        message, code = explain(error)
        print(f"error: {message}", file=sys.stderr)
        return code
    return 0
