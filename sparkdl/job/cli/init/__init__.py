"""`sparkdl init`: a configuration that suits the user's columns."""

import os
import shlex
import warnings
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from sparkdl import _checks
from sparkdl.data import kinds
from sparkdl.data.schema import column_type
from sparkdl.files.columns import ColumnSpec
from sparkdl.files.errors import BadRow, ColumnError, SettingNeeded
from sparkdl.files.formats import FORMATS, format_of_source
from sparkdl.files.spec import CsvOptions, SourceSpec
from sparkdl.job import rows
from sparkdl.job.cli.init import files
from sparkdl.job.cli.init.division import divide
from sparkdl.job.cli.init.profile import profiles
from sparkdl.job.cli.init.proposal import Proposal, propose, propose_table
from sparkdl.job.config import locate, require_existing
from sparkdl.job.document import value_of
from sparkdl.model.encoding import Encoding
from sparkdl.spark import sources
from sparkdl.tabular.measuring import measure

CONFIG, NETWORK = "train.toml", "network.py"

_SETTINGS = ("data.format", *(f"data.csv.{key}" for key in vars(CsvOptions())))
# The reader names the keys of a configuration, and there is none yet.
_AS_FLAGS = {"data.label": "--label", "data.features": "--exclude"}


def run(
    data: str,
    label: Sequence[str] | None,
    task: str | None,
    exclude: Sequence[str],
    output: Path,
    settings: Sequence[str],
    in_process: bool = False,
) -> None:
    source = source_to_profile(data, settings, output)
    with rows.session("sparkdl init", in_process) as spark:
        train, validation = sources.parts_of(spark, source) if spark else (source.location, None)
        source = replace(
            source,
            location=train,
            columns=ColumnSpec((("*",),), tuple(dict.fromkeys(label or ["label"]))),
            unused=tuple(exclude),
            known=rows.by_task(task),
        )
        if task == "classification":  # A CSV file holds no lists, so it need not be read twice.
            flat = (
                source.format or format_of_source(train)
            ) == "csv" and not source.columns.labels[1:]
            source = replace(
                source, label_as_text=flat or not _has_several(_read(spark, source)[0])
            )
        found, source = _read(spark, source)
        if _has_several(found):
            chosen = _for_several(found, task, source.csv.missing)
        else:
            chosen = propose(found.count(), *profiles(found), task, partial(_measure, found))
        found = replace(found, columns=ColumnSpec((tuple(chosen.features),), found.columns.labels))
        if chosen.texts:  # As training will read them, an empty cell is an empty text.
            found = rows.read(spark, replace(source, columns=found.columns, sentences=True))
        division = divide(found, chosen, validation and _from(output, validation, data))

    output.mkdir(parents=True, exist_ok=True)
    source = replace(source, location=_from(output, train, data))
    written = {output / CONFIG: files.config(chosen, division, source)}
    if chosen.image:
        written[output / NETWORK] = files.network(chosen)
    for path, text in written.items():
        path.write_text(text, "utf-8")
    config = shlex.quote(str(output / CONFIG))
    print(*files.findings(chosen, division), sep="\n")
    print(f"\nWrote {' and '.join(map(str, written))}. Next:")
    print(f"  sparkdl check {config}\n  sparkdl train {config}")


def _read(spark: rows.Session, source: SourceSpec) -> tuple[rows.SourceFrame, SourceSpec]:
    """All columns that are not excluded, in the source's own order, and how they were read."""
    try:
        found = rows.read(spark, source)
        ColumnSpec((source.unused,)).among(found.names)
    except BadRow as error:
        warnings.warn(f"such rows will be skipped: {error.reason}", stacklevel=1)
        return _read(spark, replace(source, skip_invalid=True))
    except ColumnError as error:
        raise ColumnError(_AS_FLAGS[error.key], error.reason, error.location) from None
    except SettingNeeded as error:
        raise ValueError(f"{error.reason}; --set {error.setting}") from None
    features = tuple(filter(set(found.columns.features).__contains__, found.names))
    return replace(found, columns=replace(found.columns, inputs=(features,))), source


def _has_several(found: rows.SourceFrame) -> bool:
    """Whether a row has several labels: in as many columns, or in a list."""
    first, *others = found.columns.labels
    return bool(others) or kinds.is_list(column_type(found.source().schemas[0], first))


def _for_several(
    found: rows.SourceFrame, task: str | None, missing: Sequence[str] | None
) -> Proposal:
    columns = found.columns
    with closing(found.source()) as source:
        measured = measure(
            source, columns.features, labels=columns.labels, task=task, missing=missing
        )
    return propose_table(measured, columns.features)


def _measure(found: rows.SourceFrame, names: list[str]) -> tuple[Encoding, dict[str, str]]:
    with closing(found.source()) as source:
        measured = measure(source, names)
    return measured.encoding, measured.left_out


def _from(folder: Path, location: str, given: str) -> str:
    """A path that was `given` as a relative one stays so, as seen from the configuration."""
    if not os.path.isabs(location) or os.path.isabs(os.path.expanduser(given)):
        return location
    return os.path.join(".", os.path.relpath(location, folder)).removeprefix("./")


def source_to_profile(data: str, settings: Sequence[str], output: Path) -> SourceSpec:
    """Refuses all that can be refused without Spark."""
    for path in output / CONFIG, output / NETWORK:
        if os.path.lexists(path):
            raise ValueError(f"{path} exists; remove it, or choose another folder with --output")
    require_existing("DATA", location := locate(data, Path.cwd()))
    given: dict[str, Any] = {}
    for key, _, value in (each.partition("=") for each in settings):
        name = _checks.choice("--set", key.strip(), _SETTINGS).rpartition(".")[2]
        text = value.strip("\"'").replace("\\t", "\t")
        given[name] = value_of(value) if name == "missing" else text
    if (format := given.pop("format", None)) is not None:
        _checks.choice("data.format", format, FORMATS)
    csv = CsvOptions(**given)
    return SourceSpec(location, format=format, all_rows=True, categories=True, gaps=True, csv=csv)
