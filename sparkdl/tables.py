"""`fit_table`, `predict` and `importance`, which take a table as it is."""

import sys
from collections.abc import Sequence
from contextlib import closing
from typing import Any

import pyarrow as pa

from sparkdl import _checks
from sparkdl._storage import Location
from sparkdl.api import is_on_spark, source_of
from sparkdl.model import Model, state_of
from sparkdl.model.state import Description
from sparkdl.tabular import predictions
from sparkdl.tabular.importance import importance_in
from sparkdl.tabular.recipe import default_fit
from sparkdl.training import driver
from sparkdl.training.cluster import Cluster
from sparkdl.training.config import ColumnNames, EvalConfig, Losses, TrainConfig
from sparkdl.training.inputs.arrays import as_table


def fit_table(
    data: Any,
    label: str | Sequence[str] = "label",
    *,
    task: str | None = None,
    exclude: str | Sequence[str] = (),
    weight: str | None = None,
    validation: Any = None,
    seed: int = 0,
    progress: bool = True,
    workers: int | None = None,
    shards: int | None = None,
    cluster: Cluster | None = None,
    checkpoint_dir: Location | None = None,
) -> Model:
    """A model of `label`, trained on all other columns but those in `exclude`. docs/tables.md
    describes each argument.

    A Spark DataFrame trains on the executors. A pandas DataFrame or an Arrow table trains in this
    process. `task` is "classification" or "regression", and by default follows from the label.
    """

    def log(line: str) -> None:
        if progress:
            print(line, file=sys.stderr)

    source, validating = source_of(data, validation, None), validation is not None
    if not is_on_spark(data) and any(getattr(getattr(data, "index", None), "names", ())):
        log("the pandas index is left out: reset_index() makes columns of it")
    model, arguments = default_fit(
        source,
        label,
        exclude=exclude,
        task=task,
        weight=weight,
        validating=validating,
        seed=seed,
        log=log,
    )
    arguments |= {"workers": workers, "shards": shards, "cluster": cluster}
    arguments |= {"progress": progress, "checkpoint_dir": checkpoint_dir}
    driver.train(model, source, TrainConfig.of(model, validating, **arguments))
    return model


def predict(
    model: Model, data: Any, *, features: ColumnNames | None = None, handle_invalid: str = "error"
) -> Any:
    """A table of the same kind as `data`, with its columns and `prediction`. For classes it also
    has `probability`, a list in the order of `model.class_names`.

    It reads the columns that the model's last fit read, unless `features` names others. With
    `handle_invalid="skip"`, an invalid row stays and gets nulls.
    """
    state = state_of(model)
    features = _features(state.description, features)
    skip = _checks.choice("handle_invalid", handle_invalid, ("error", "skip")) == "skip"
    if is_on_spark(data):
        from sparkdl.spark.predicting import predicted

        return predicted(state, data, features, handle_invalid)
    table = as_table("data", data, None)
    table = table if isinstance(table, pa.Table) else table.to_table()
    for name in predictions.Predictions.of(state).names:
        if name in table.schema.names:
            raise ValueError(f"the data has a column {name!r} already: drop it, or rename one")
    added = predictions.predicted(state, table, features, skip)
    if hasattr(data, "assign"):  # as arrays, which pandas does not align with its index
        return data.assign(**{name: column.to_pandas().array for name, column in added.items()})
    for name, column in added.items():
        table = table.append_column(name, column)
    return table


def importance(
    model: Model,
    data: Any,
    *,
    features: ColumnNames | None = None,
    label: ColumnNames | None = None,
    loss: Losses | None = None,
    weight: str | None = None,
    seed: int = 0,
) -> dict[str, float]:
    """How much the loss rises when a column is shuffled, for each column, the largest first.

    It is measured in this process, on at most 10,000 rows of `data`. The columns and the kind of
    loss are by default those of the model's last fit.
    """
    state = state_of(model)
    target = state.description.target
    if target is None and loss is None:
        raise ValueError("loss: expected one, since no fit has told this model what its task is")
    config = EvalConfig.of(
        model,
        loss=target.loss if target and loss is None else loss or (),
        loss_weights=None,
        metrics=[],
        features=_features(state.description, features),
        label=label or (list(target.names) if target else "label"),
        weight=weight,
        handle_invalid="skip",
        batch_size=1,
        workers=None,
        cluster=None,
    )
    with closing(source_of(data, None, config.columns)) as source:
        return importance_in(state, source, config, _checks.random_seed(seed))


def _features(description: Description, given: ColumnNames | None) -> ColumnNames:
    return given if given is not None else description.features or "features"
