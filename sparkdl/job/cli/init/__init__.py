"""`sparkdl init`: a configuration and a network file that suit the user's columns."""

import os
import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from sparkdl import _checks
from sparkdl.job.cli.init import files, proposal
from sparkdl.job.config import locate, require_existing
from sparkdl.spark import sources
from sparkdl.spark.profile import Profiler
from sparkdl.spark.session import job_session
from sparkdl.spark.sources.errors import ColumnError, SettingNeeded

CONFIG, NETWORK = "train.toml", "network.py"

_SETTINGS = ("data.format", "data.csv.delimiter", "data.csv.decimal", "data.csv.encoding")
# The reader names the keys of a configuration, and there is none yet.
_AS_FLAGS = {"data.label": "--label", "data.features": "--exclude"}


def run(
    data: str,
    label: str,
    task: str | None,
    exclude: Sequence[str],
    output: Path,
    settings: Sequence[str],
) -> None:
    source = source_to_profile(data, settings, output)
    with job_session("sparkdl init") as spark:
        try:
            table = Profiler(spark, source, label, exclude)
        except ColumnError as error:
            raise ColumnError(_AS_FLAGS[error.key], error.reason, error.location) from None
        except SettingNeeded as error:
            raise ValueError(f"{error.reason}; --set {error.setting}") from None
        chosen = proposal.propose(table.rows, table.label, table.others, task)
        if chosen.texts:  # Measured again as training will read them: a CSV file's rows may differ.
            left_out = chosen.left_out
            table = Profiler(spark, replace(source, sentences=True), label, [*exclude, *left_out])
            chosen = proposal.propose(table.rows, table.label, table.others, task)
            chosen = replace(chosen, left_out=left_out)
        split = table.split(chosen.features, bool(chosen.classes), files.VALIDATION_FRACTION)

    location = source.location
    if os.path.isabs(location) and not os.path.isabs(os.path.expanduser(data)):
        location = os.path.join(".", os.path.relpath(location, output)).removeprefix("./")
    output.mkdir(parents=True, exist_ok=True)
    written = {output / CONFIG: files.config(chosen, split, location, source)}
    if not chosen.texts:
        written[output / NETWORK] = files.network(chosen)
    for path, text in written.items():
        path.write_text(text, "utf-8")
    config = shlex.quote(str(output / CONFIG))
    print(*chosen.findings(), sep="\n")
    print(f"\nWrote {' and '.join(map(str, written))}. Next:")
    print(f"  sparkdl check {config}\n  sparkdl train {config}")


def source_to_profile(data: str, settings: Sequence[str], output: Path) -> sources.SourceSpec:
    """Refuses all that can be refused without Spark."""
    for path in output / CONFIG, output / NETWORK:
        if os.path.lexists(path):
            raise ValueError(f"{path} exists; remove it, or choose another folder with --output")
    require_existing("DATA", location := locate(data, Path.cwd()))
    given = {}
    for key, _, value in (each.partition("=") for each in settings):
        name = _checks.choice("--set", key.strip(), _SETTINGS).rpartition(".")[2]
        given[name] = value.strip("\"'").replace("\\t", "\t")
    if (format := given.pop("format", None)) is not None:
        _checks.choice("data.format", format, sources.FORMATS)
    return sources.SourceSpec(location, format=format, csv=sources.CsvOptions(**given))
