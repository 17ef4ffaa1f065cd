"""`network = "table"`: the model and the schedule that `fit_table` gives the same rows."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from typing import Any

import sparkdl
from sparkdl import _checks, optim
from sparkdl.job.config import Config, ModelConfig
from sparkdl.job.rows import SourceFrame, encoding_of
from sparkdl.model import state_of
from sparkdl.optim.config import from_config, to_config
from sparkdl.tabular.growing import grow_vocabularies
from sparkdl.tabular.recipe import TASKS, default_fit
from sparkdl.training.inputs.fields import Columns


def check_model(config: ModelConfig) -> None:
    for key in "input_shape", "dtype":
        if getattr(config, key) is not None:
            raise ValueError(f"model.{key}: a table's network takes it from the rows; remove it")
    for key, task in config.arguments.items():
        _checks.choice("model.arguments", key, ["task"])
        _checks.choice("model.arguments.task", task, TASKS)


def default_model(
    config: Config, training: SourceFrame, log: Callable[[str], None]
) -> tuple[sparkdl.Model, dict[str, Any]]:
    """And the arguments of `fit` that serve where the configuration has none."""
    data, columns = config.data, training.columns
    with closing(training.source()) as source:
        model, arguments = default_fit(
            source,
            columns.labels,
            features=columns.features,
            weight=columns.weight,
            missing=data.csv.missing,
            validating=data.validation is not None,  # A share that is held out only measures.
            seed=config.model.seed,
            log=log,
            **config.model.arguments,
        )
    if isinstance(epochs := config.training.get("epochs"), int) and epochs > 0:
        # All that were asked for are run, and the best is still the one that is kept.
        arguments["early_stopping"] = replace(arguments["early_stopping"], patience=epochs)
    arguments["optimizer"] = _changed(arguments["optimizer"], config.optimizer_changes)
    return model, arguments


def _changed(optimizer: optim.Optimizer, changes: dict[str, Any]) -> optim.Optimizer:
    """A rate that is a number becomes the peak of the schedule."""
    table = to_config(optimizer)
    if isinstance(changes.get("lr"), int | float):
        changes = changes | {"lr": table["lr"] | {"max_lr": changes["lr"]}}
    return from_config(table | changes)


def grow(model: sparkdl.Model, training: SourceFrame) -> None:
    """A saved model that is trained further gets rows for the new categories, as in `fit`."""
    columns = Columns.of(state_of(model), training.columns.features, None, None, any_labels=False)
    with closing(training.source()) as source:
        grow_vocabularies(model, source, columns)


def defaults(model: object) -> dict[str, Any]:
    """The arguments of `fit` and `evaluate` that suit a table's model once it has been made."""
    if not (isinstance(model, sparkdl.Model) and encoding_of(model)):
        return {}
    target = state_of(model).description.target
    return {"loss": target.loss, "handle_invalid": "skip"} if target else {}
