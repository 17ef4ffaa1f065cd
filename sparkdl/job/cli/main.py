"""The entry point: it does a command here, or has spark-submit do it."""

import importlib
import sys
from collections.abc import Sequence
from typing import Any

from sparkdl.job.cli.arguments import ON_SPARK, parser, without_spark_options
from sparkdl.job.command import exit_code


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    own, spark_options = without_spark_options(arguments or ["--help"])
    options = vars(parser().parse_args(own))
    command = options.pop("command")
    if command in ON_SPARK:
        return exit_code(lambda: _submit(command, options, own, spark_options))
    local = importlib.import_module("sparkdl.job.cli.local")
    return exit_code(lambda: getattr(local, command)(**options))


def _submit(command: str, options: dict[str, Any], own: list[str], passed: list[str]) -> None:
    """What needs no Spark comes first, so that a slip does not wait for a JVM."""
    from sparkdl.job import in_process
    from sparkdl.job.cli import doctor, init
    from sparkdl.job.config import load_config
    from sparkdl.job.run_directory import RunDirectory
    from sparkdl.job.submit import submit, with_defaults

    run, small = None, False
    if options.get("config"):
        config = load_config(options["config"], options["settings"])
        run = RunDirectory(config.output) if command == "train" else None
        small = in_process.suits(command, config, options)
    if command == "init":
        source = init.source_to_profile(options["data"], options["settings"], options["output"])
        small = in_process.can_read(source)
    elif command == "doctor":
        doctor.examine_this_machine()
    if small and not passed:
        in_process.run(own)
    else:
        submit(own, with_defaults(passed), run)
