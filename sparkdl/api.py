"""`fit`, `evaluate` and `quantize`, which pick Spark or this process by their data."""

import warnings
from collections.abc import Sequence
from contextlib import closing
from typing import Any

from sparkdl import optim
from sparkdl._storage import Location
from sparkdl.data import Augment
from sparkdl.model import Model, from_state, quantization, state_of
from sparkdl.model.adapters import merged
from sparkdl.tabular.growing import grow_vocabularies
from sparkdl.training import driver
from sparkdl.training.cluster import Cluster
from sparkdl.training.config import ColumnNames, EvalConfig, Hook, Losses, Metrics, TrainConfig
from sparkdl.training.history import History
from sparkdl.training.inputs.arrays import (
    as_table,
    named_columns,
    named_features,
    named_loss,
    without_labels,
)
from sparkdl.training.inputs.fields import Columns
from sparkdl.training.inputs.local import LocalSource
from sparkdl.training.inputs.sample import sampled_inputs
from sparkdl.training.inputs.source import Source
from sparkdl.training.stopping import EarlyStopping
from sparkdl.training.workers.worker import ROWS_AT_ONCE


def fit(
    model: Model,
    data: Any,
    loss: Losses = "cross_entropy",
    optimizer: optim.Optimizer | None = None,
    batch_size: int = 128,
    epochs: int = 3,
    *,
    features: ColumnNames = "features",
    label: ColumnNames | None = "label",
    weight: str | None = None,
    loss_weights: Sequence[float] | None = None,
    handle_invalid: str = "error",
    augment: Augment | None = None,
    validation: Any = None,
    metrics: Metrics = None,
    early_stopping: EarlyStopping | None = None,
    clip_norm: float | None = None,
    clip_value: float | None = None,
    precision: str = "float32",
    workers: int | None = None,
    shards: int | None = None,
    seed: int = 0,
    checkpoint_dir: Location | None = None,
    checkpoint_every: int | None = None,
    on_step: Hook | None = None,
    on_epoch: Hook | None = None,
    progress: bool = True,
    aggregation: str = "auto",
    cluster: Cluster | None = None,
) -> History:
    """Train `model` in place. docs/training.md describes each argument.

    A Spark DataFrame trains on the executors. A pyarrow Table or Dataset, or a pair of NumPy
    arrays, trains in this process. `batch_size` is global, and an epoch uses every row once.
    The default optimizer is `optim.SGD(lr=0.01, momentum=0.9)`.
    """
    features, label = named_columns(data, features, label, state_of(model).description, loss)
    loss = named_loss(loss, state_of(model).description)
    config = TrainConfig.of(
        model,
        validating=validation is not None,
        loss=loss,
        loss_weights=loss_weights,
        optimizer=optimizer,
        batch_size=batch_size,
        epochs=epochs,
        features=features,
        label=label,
        weight=weight,
        handle_invalid=handle_invalid,
        augment=augment,
        metrics=metrics,
        early_stopping=early_stopping,
        clip_norm=clip_norm,
        clip_value=clip_value,
        precision=precision,
        workers=workers,
        shards=shards,
        seed=seed,
        checkpoint_dir=checkpoint_dir,
        checkpoint_every=checkpoint_every,
        on_step=on_step,
        on_epoch=on_epoch,
        progress=progress,
        aggregation=aggregation,
        cluster=cluster,
    )
    source = source_of(data, validation, config.columns)
    grow_vocabularies(model, source, config.columns)
    return driver.train(model, source, config)


def evaluate(
    model: Model,
    data: Any,
    loss: Losses = "cross_entropy",
    metrics: Metrics = None,
    *,
    features: ColumnNames = "features",
    label: ColumnNames | None = "label",
    weight: str | None = None,
    loss_weights: Sequence[float] | None = None,
    handle_invalid: str = "error",
    batch_size: int = ROWS_AT_ONCE,
    workers: int | None = None,
    cluster: Cluster | None = None,
) -> dict[str, Any]:
    """The mean loss and each metric over all rows, in inference mode. Arguments are as in `fit`,
    but `batch_size` is each worker's own. With `handle_invalid="skip"`, "skipped" is a count."""
    features, label = named_columns(data, features, label, state_of(model).description, loss)
    loss = named_loss(loss, state_of(model).description)
    config = EvalConfig.of(
        model,
        loss=loss,
        loss_weights=loss_weights,
        metrics=metrics,
        features=features,
        label=label,
        weight=weight,
        handle_invalid=handle_invalid,
        batch_size=batch_size,
        workers=workers,
        cluster=cluster,
    )
    return driver.evaluate(model, source_of(data, None, config.columns), config)


def quantize(model: Model, data: Any, *, features: ColumnNames = "features") -> Model:
    """A new model for scoring, whose Linear layers hold and multiply int8.

    `data` is as for `fit` and needs no labels, so it may also be one array or a list of texts.
    A few hundred of its rows show how to round each layer's inputs. A layer stays in float if int8
    would be slower, or too far off on those rows.
    """
    state, data = state_of(model), without_labels(data)
    features = named_features(data, features, state.description)
    columns = Columns.of(state, features, None, None, any_labels=False)
    with closing(source_of(data, None, columns)) as source:
        inputs = sampled_inputs(state.description, source, columns, quantization.ROWS)
    result = quantization.quantized(merged(state), inputs)
    if not result.graph.quantized:
        warnings.warn(
            "quantize left the whole model in float: it has no Linear layer that int8 would make "
            "faster and compute closely on this data",
            stacklevel=2,
        )
    return from_state(result)


def source_of(data: Any, validation: Any, columns: Columns | None) -> Source:
    parts = {"data": data} | ({} if validation is None else {"validation": validation})
    on_spark = set(map(is_on_spark, parts.values()))
    if on_spark == {False}:
        return LocalSource([as_table(name, data, columns) for name, data in parts.items()])
    if on_spark != {True}:
        raise ValueError("validation: expected a Spark DataFrame if, and only if, the data is one")
    from sparkdl.spark.frames import SparkSource

    return SparkSource(list(parts.values()))


def is_on_spark(data: Any) -> bool:
    """By its module, so that work in this process never imports pyspark."""
    return type(data).__module__.startswith("pyspark.sql")
