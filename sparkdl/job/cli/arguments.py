"""Each command's arguments and help. This imports nothing slow, so that --help answers at once."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from sparkdl._locations import scheme_of
from sparkdl._version import VERSION

ON_SPARK = ("init", "check", "train", "evaluate", "predict", "doctor")

_SPARK_SWITCHES = {"--load-spark-defaults", "--verbose"}
_SPARK_OPTIONS = {
    *("--master", "--remote", "--deploy-mode", "--name", "--conf", "-c", "--properties-file"),
    *("--archives", "--files", "--py-files", "--jars"),
    *("--packages", "--exclude-packages", "--repositories"),
    *("--driver-memory", "--driver-cores", "--driver-java-options"),
    *("--driver-class-path", "--driver-library-path"),
    *("--executor-memory", "--executor-cores", "--num-executors", "--total-executor-cores"),
    *("--queue", "--principal", "--keytab", "--proxy-user"),
}
_ABOUT_SPARK = """
spark-submit's options are passed on: --master, --conf, --archives, --properties-file and the
rest. With none that names a cluster, Spark runs on this machine. With none at all, a small
table on this machine needs no Spark."""

_FIRST_STEPS = """examples:
  sparkdl demo
  sparkdl init sales.csv --label churned
  sparkdl train train.toml
  sparkdl predict train.toml new.csv scored.csv

`sparkdl COMMAND --help` has more."""


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        layout = argparse.RawDescriptionHelpFormatter
        super().__init__(**options, formatter_class=layout, allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message}\nSee `{self.prog} --help`.\n")


def without_spark_options(arguments: Sequence[str]) -> tuple[list[str], list[str]]:
    """Our own arguments, and spark-submit's with each value as a word of its own."""
    if not arguments or arguments[0] not in ON_SPARK:
        return list(arguments), []
    own, passed, words = [], [], iter(arguments)
    for word in words:
        name, equals, value = word.partition("=")
        if word in _SPARK_SWITCHES:
            passed.append(word)
        elif name not in _SPARK_OPTIONS:
            own.append(word)
        elif value := value if equals else next(words, ""):
            passed += [name, value]
        else:
            _Parser(prog=f"sparkdl {arguments[0]}").error(f"{name}: expected a value after it")
    return own, passed


def parser() -> argparse.ArgumentParser:
    summary = "Deep-learning training on the Spark cluster that you already have."
    top = _Parser(prog="sparkdl", description=summary, epilog=_FIRST_STEPS)
    top.add_argument("--version", action="version", version=f"sparkdl {VERSION}")
    commands = top.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def add(name: str, summary: str, *examples: str) -> Any:
        lines = "".join(f"  sparkdl {name} {each}".rstrip() + "\n" for each in examples)
        epilog = f"examples:\n{lines}" + _ABOUT_SPARK * (name in ON_SPARK)
        return commands.add_parser(name, help=summary, description=summary, epilog=epilog)

    def add_job(name: str, summary: str, *examples: str) -> Any:
        job = add(name, summary, *examples)
        job.add_argument("config", type=_local, metavar="CONF.toml", help="the run's configuration")
        _add_set(job, "replace one key of the file, as in --set training.epochs=5")
        return job

    demo = add("demo", "Train a small network on images.", "", "--output run")
    demo.add_argument(
        "--output", type=_local, default=Path("runs/demo"), metavar="DIR", help="default: runs/demo"
    )
    demo.add_argument("--data", type=_local, metavar="DIR", help="Fashion-MNIST's four files")

    init = add(
        "init",
        "Write train.toml to suit your data.",
        "sales.csv --label churned --exclude refund",
        "photos/ --output pets",
    )
    init.add_argument("data", metavar="DATA", help="a file, a folder, a URI or table:NAME")
    init.add_argument(
        "--label",
        action="append",
        metavar="COLUMN",
        help="what to predict; may be repeated (default: label)",
    )
    init.add_argument(
        "--task", choices=["classification", "regression"], help="default: by the label's values"
    )
    init.add_argument(
        "--exclude", action="append", default=[], metavar="COLUMN", help="a column not to use"
    )
    init.add_argument(
        "--output", type=_local, default=Path(), metavar="DIR", help="default: the current folder"
    )
    _add_set(init, "data.format or a key of data.csv, as in --set data.csv.decimal=,")

    add_job("check", "Try the configuration on a few rows, and estimate memory.", "train.toml")

    train = add_job(
        "train",
        "Train, or resume a run that has stopped.",
        "train.toml --set training.epochs=5",
        "train.toml --master yarn --properties-file yarn.properties",
    )
    train.add_argument("--overwrite", action="store_true", help="discard an earlier run")

    evaluate = add_job(
        "evaluate", "Print the trained model's loss and metrics as JSON.", "train.toml test.csv"
    )
    evaluate.add_argument(
        "data", nargs="?", metavar="DATA", help="labelled rows (default: the validation rows)"
    )

    predict = add_job(
        "predict", "Write each row with its prediction.", "train.toml new.csv scored.csv"
    )
    predict.add_argument("data", metavar="DATA", help="the rows to score")
    predict.add_argument(
        "output", metavar="OUTPUT", help="a new folder (.parquet, .orc, .jsonl, .csv) or table:NAME"
    )
    predict.add_argument(
        "--probabilities", action="store_true", help="add the probability of each class"
    )
    predict.add_argument("--overwrite", action="store_true", help="replace earlier predictions")

    a_run = {"metavar": "RUN", "help": "a run directory: its path or URI"}
    status = add("status", "Say how a run is going.", "run", "run --json")
    status.add_argument("run", **a_run)
    status.add_argument("--json", action="store_true", dest="as_json", help="as a line of JSON")

    add("stop", "Have a run write a checkpoint and leave.", "run").add_argument("run", **a_run)

    report = add("report", "Write a run's report, or compare runs.", "run", "a b --output ab.html")
    report.add_argument("runs", nargs="+", **a_run)
    report.add_argument("--output", metavar="FILE.html", help="where to write it")

    export = add("export", "Write a trained model as ONNX.", "run/model model.onnx")
    export.add_argument("model", metavar="MODEL", help="a saved model, or a run that has one")
    export.add_argument("file", type=_local, metavar="FILE.onnx")
    export.add_argument("--overwrite", action="store_true", help="replace an earlier file")

    pack = add("pack", "Pack sparkdl for executors, to pass to --archives.", "", "env.tar.gz scipy")
    pack.add_argument(
        "archive",
        type=_local,
        nargs="?",
        default="environment.tar.gz",
        metavar="ARCHIVE.tar.gz",
        help="default: environment.tar.gz",
    )
    pack.add_argument("packages", nargs="*", metavar="PACKAGE", help="others to take along")

    doctor = add("doctor", "Test Java, Spark and the executors.", "", "--master spark://HOST:7077")
    doctor.add_argument(
        "config", nargs="?", type=_local, metavar="CONF.toml", help="for its [training.cluster]"
    )
    _add_set(doctor, "replace one key of that file")
    return top


def _local(text: str) -> Path:
    if scheme := scheme_of(text):
        raise argparse.ArgumentTypeError(f"expected a path on this machine, got a {scheme}: URI")
    return Path(text)


def _add_set(command: argparse.ArgumentParser, meaning: str) -> None:
    command.add_argument(
        "--set", action="append", default=[], dest="settings", metavar="KEY=VALUE", help=meaning
    )
