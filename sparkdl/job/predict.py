"""The scoring job."""

import math
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow.compute as pc

import sparkdl
from sparkdl._credentials import without_credentials
from sparkdl.data.encoder import unseen_message
from sparkdl.files.columns import folded, require_distinct
from sparkdl.files.formats import TABLE_PREFIX, check_destination
from sparkdl.job import rows
from sparkdl.job.config import Config, locate
from sparkdl.job.destination import check_replaceable
from sparkdl.job.network import trained_model
from sparkdl.job.run_directory import RunDirectory
from sparkdl.model import state_of
from sparkdl.spark import predicting, score

MOST_PROBABILITY_COLUMNS = 1000


def run(
    config: Config,
    data: str,
    output: str,
    overwrite: bool = False,
    probabilities: bool = False,
    in_process: bool = False,
) -> None:
    """Writes each row of `data` to `output`, with a column `prediction`."""
    directory = RunDirectory(config.output)
    model = trained_model(config.model, directory)
    if config.layer:
        if probabilities:
            raise ValueError("--probabilities: output.layer is set, and a layer's output has none")
        model = model.extract(config.layer)
    source = rows.unlabelled(rows.describe(config, model, "DATA", locate(data, Path.cwd())), model)
    destination = locate(output, Path.cwd())
    to_table = destination.startswith(TABLE_PREFIX)
    spread = check_destination(destination) == "csv" and not to_table
    replacing = check_replaceable(destination, source.location, overwrite)
    with rows.session(f"sparkdl predict {directory.name}", in_process) as spark:
        unscored = rows.read(spark, replace(source, keep_cells=True))
        scored = _scored(config, model, unscored.spelled_for(model), probabilities)
        if len(scored.names) - len(unscored.names) > 1:
            wanted = probabilities or config.probabilities
            scored = _arranged(scored, model, wanted, spread)
        elif probabilities:
            raise ValueError("--probabilities: expected a model of classes; this one has none")
        scored = scored.renamed(unscored.names)
        require_distinct(scored.names, scored.names[len(unscored.names) :])
        scored.write(destination, replacing, config.escape_formulas)
    folder = "" if to_table else "the folder "
    print(f"The predictions are in {folder}{without_credentials(destination)}")


def _scored(
    config: Config, model: sparkdl.Model, found: rows.SourceFrame, probabilities: bool
) -> rows.SourceFrame:
    """Without a setting that asks for more, the prediction is the network's bare output."""
    table = rows.encoding_of(model) is not None
    decoded = table or probabilities or config.probabilities or config.plain_numbers
    scoring: Any = sparkdl.predict if decoded and not config.layer else score
    if table and not found.in_process and (counts := predicting.unseen(model, found.frame)):
        warnings.warn(unseen_message(Counter(counts)), stacklevel=1)
    if "probability" in map(folded, found.names):  # Scoring adds one, even if it is not kept.
        inputs = tuple(tuple(f"{name} " for name in group) for group in found.columns.inputs)
        renamed = found.renamed([f"{name} " for name in found.names])
        found = replace(renamed, columns=replace(found.columns, inputs=inputs))
    features = found.column_arguments(model)["features"]
    handle_invalid = config.training.get("handle_invalid", "error")
    scored = scoring(model, found.frame, features=features, handle_invalid=handle_invalid)
    return replace(found, frame=scored)


def _classes(model: sparkdl.Model) -> Sequence[object]:
    """What each of a row's probabilities is of. Nothing, if they are not one flat list."""
    (shape,) = state_of(model).output_shapes
    names = model.class_names or ()
    if math.prod(shape) == 1:  # One logit stands for two classes.
        return names if len(names) == 2 else range(2)
    return names or (range(shape[0]) if len(shape) == 1 else ())


def _arranged(
    scored: rows.SourceFrame, model: sparkdl.Model, wanted: bool, spread: bool
) -> rows.SourceFrame:
    """A cell of a CSV file holds no list, so there each class gets a column of its own."""
    names = [f"probability_{name}" for name in _classes(model)]
    distinct = len(set(map(folded, names)) - set(map(folded, scored.names))) == len(names)
    if wanted and not (spread and distinct and 0 < len(names) <= MOST_PROBABILITY_COLUMNS):
        return scored
    frame, listed = scored.frame, scored.frame["probability"]
    for i, name in enumerate(names if wanted and scored.in_process else ()):
        frame = frame.append_column(name, pc.list_element(listed, i))
    if wanted and not scored.in_process:
        frame = frame.withColumns({name: listed[i] for i, name in enumerate(names)})
    return replace(scored, frame=frame.drop("probability"))
