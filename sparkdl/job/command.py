"""The jobs' arguments and exit codes."""

import argparse
import importlib
import sys
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path

MISTAKE = 2
INTERRUPTED = 130


def main(arguments: Sequence[str]) -> int:
    options = vars(_parser().parse_args(arguments))

    def run() -> None:
        # Imported only now, so that --help does not wait for Spark.
        from sparkdl.job.config import load_config

        job = importlib.import_module(f"sparkdl.job.{options.pop('job')}")
        job.run(load_config(options.pop("config"), options.pop("set")), **options)

    return exit_code(run)


def exit_code(action: Callable[[], object]) -> int:
    """Runs `action`. A user's mistake gets its message alone; our own faults keep a traceback."""
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: print(f"warning: {message}", file=sys.stderr)
            warnings.filterwarnings("ignore", category=FutureWarning, module="pyspark")
            action()
    except (ValueError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return MISTAKE
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return INTERRUPTED
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="sparkdl")
    jobs = parser.add_subparsers(dest="job", required=True)

    def add_job(name: str, summary: str) -> argparse.ArgumentParser:
        job = jobs.add_parser(
            name, prog=f"spark-submit jobs/{name}.py", help=summary, description=summary
        )
        job.add_argument("config", type=Path, metavar="CONF.toml", help="the run's configuration")
        job.add_argument(
            "--set",
            action="append",
            default=[],
            metavar="KEY=VALUE",
            help="replace one key of the file, as in --set training.epochs=5; may be repeated",
        )
        return job

    train = add_job("train", "Train a network, and write the model and its metrics to output.dir.")
    train.add_argument("--overwrite", action="store_true", help="discard an earlier run there")

    evaluate = add_job("evaluate", "Print the trained model's loss and metrics as JSON.")
    evaluate.add_argument(
        "data", nargs="?", metavar="DATA", help="labelled rows (default: the validation rows)"
    )

    predict = add_job("predict", "Write each row with the trained model's prediction.")
    predict.add_argument("data", metavar="DATA", help="the rows to score")
    predict.add_argument(
        "output", metavar="OUTPUT", help="a new folder (.parquet, .orc, .jsonl, .csv) or table:NAME"
    )
    predict.add_argument("--overwrite", action="store_true", help="replace earlier predictions")
    return parser
