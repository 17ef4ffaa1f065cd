"""`fit` and `evaluate`, which pick Spark or this process by the data that they are given."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from typing import Any

from sparkdl import _checks, optim
from sparkdl._storage import Location
from sparkdl.data import Augment
from sparkdl.losses import Loss
from sparkdl.metrics import Metric
from sparkdl.model import Model
from sparkdl.training.checkpoints.manager import CheckpointManager
from sparkdl.training.cluster import Cluster
from sparkdl.training.config import Callback, TrainConfig
from sparkdl.training.evaluation import evaluate_part
from sparkdl.training.history import History
from sparkdl.training.inputs.arrays import as_table, named_columns
from sparkdl.training.inputs.fields import Columns
from sparkdl.training.inputs.local import LocalSource
from sparkdl.training.inputs.source import Placement, Source
from sparkdl.training.loop import Loop
from sparkdl.training.objective import Objective
from sparkdl.training.startup import Startup
from sparkdl.training.stopping import EarlyStopping
from sparkdl.training.workers.worker import ROWS_AT_ONCE

ColumnNames = str | Sequence[str | Sequence[str]]
Losses = str | Loss | Sequence[str | Loss]
Metrics = Sequence[str | Metric] | None


def fit(
    model: Model,
    data: Any,
    loss: Losses = "cross_entropy",
    optimizer: optim.Optimizer | None = None,
    batch_size: int = 128,
    epochs: int = 3,
    *,
    features: ColumnNames = "features",
    label: ColumnNames = "label",
    weight: str | None = None,
    handle_invalid: str = "error",
    augment: Augment | None = None,
    validation: Any = None,
    metrics: Metrics = None,
    early_stopping: EarlyStopping | None = None,
    clip_norm: float | None = None,
    clip_value: float | None = None,
    workers: int | None = None,
    seed: int = 0,
    checkpoint_dir: Location | None = None,
    checkpoint_every: int | None = None,
    on_step: Callback | None = None,
    on_epoch: Callback | None = None,
    progress: bool = True,
    aggregation: str = "auto",
    cluster: Cluster | None = None,
) -> History:
    """Train `model` in place. docs/training.md describes each argument.

    A Spark DataFrame trains on the executors. A pyarrow Table or Dataset, or a pair of NumPy
    arrays, trains in this process. `batch_size` is global, and an epoch uses every row once.
    The default optimizer is `optim.SGD(lr=0.01, momentum=0.9)`.
    """
    state = _checks.instance("model", model, Model, "a sparkdl.Model")._state
    model._require_idle("fit")
    if not state.layout.trainable:
        raise ValueError("model: expected parameters to train, but it has none that is not frozen")
    optimizer = optim.SGD(lr=0.01, momentum=0.9) if optimizer is None else optimizer
    if not isinstance(optimizer, optim.Optimizer):
        _checks.refuse("optimizer", "one from sparkdl.optim, such as optim.Adam()", optimizer)
    for name, callback in (("on_step", on_step), ("on_epoch", on_epoch)):
        if callback is not None and not callable(callback):
            _checks.refuse(name, "a function", callback)
    if early_stopping is not None:
        _checks.instance("early_stopping", early_stopping, EarlyStopping, "a sparkdl.EarlyStopping")
    config = TrainConfig(
        optimizer,
        _checks.integer("batch_size", batch_size),
        _checks.integer("epochs", epochs),
        None if clip_norm is None else _checks.number("clip_norm", clip_norm, above=0),
        None if clip_value is None else _checks.number("clip_value", clip_value, above=0),
        early_stopping,
        on_step,
        on_epoch,
        _checks.flag("progress", progress),
    )
    objective = Objective.of(loss, metrics, state.output_shapes)
    config.directions(objective, validating=validation is not None)
    parts = {"data": data} | ({} if validation is None else {"validation": validation})
    placement = _placement(workers, config.batch_size, aggregation, cluster)
    columns = _columns(model, data, features, label, weight)
    checkpoints = _checkpoints(checkpoint_dir, checkpoint_every, config)
    rest = {"seed": _checks.random_seed(seed), "augment": augment, "checkpoints": checkpoints}
    with _reading(model, objective, parts, columns, placement, handle_invalid, **rest) as reading:
        pool, state.description = reading.to_train()
        model._live_in(pool.channel.weights)
        try:
            return Loop(state, objective, pool, config, checkpoints).run()
        finally:
            model._live_in(None)


def evaluate(
    model: Model,
    data: Any,
    loss: Losses = "cross_entropy",
    metrics: Metrics = None,
    *,
    features: ColumnNames = "features",
    label: ColumnNames = "label",
    weight: str | None = None,
    handle_invalid: str = "error",
    batch_size: int = ROWS_AT_ONCE,
    workers: int | None = None,
    cluster: Cluster | None = None,
) -> dict[str, Any]:
    """The mean loss and each metric over all rows, in inference mode. Arguments are as in `fit`,
    but `batch_size` is each worker's own. With `handle_invalid="skip"`, "skipped" is a count."""
    state = _checks.instance("model", model, Model, "a sparkdl.Model")._state
    objective = Objective.of(loss, metrics, state.output_shapes)
    batch_size = _checks.integer("batch_size", batch_size)
    placement = _placement(workers, None, "direct", cluster)
    columns = _columns(model, data, features, label, weight)
    with _reading(model, objective, {"data": data}, columns, placement, handle_invalid) as reading:
        pool = reading.to_evaluate()
        figures = evaluate_part(pool, objective, 0, batch_size)
        return figures | ({"skipped": pool.parts[0].skipped} if handle_invalid == "skip" else {})


def _placement(workers: Any, batch_size: int | None, aggregation: str, cluster: Any) -> Placement:
    return Placement(
        _checks.optional_integer("workers", workers),
        batch_size,
        _checks.choice("aggregation", aggregation, ("auto", "direct", "sharded")),
        _checks.instance(
            "cluster", Cluster() if cluster is None else cluster, Cluster, "a Cluster"
        ),
    )


def _checkpoints(
    location: Location | None, every: Any, config: TrainConfig
) -> CheckpointManager | None:
    every = _checks.optional_integer("checkpoint_every", every)
    if location is None and every is not None:
        raise ValueError("checkpoint_every: expected a checkpoint_dir to go with it, got None")
    return None if location is None else CheckpointManager(location, every, config)


def _columns(model: Model, data: Any, features: Any, label: Any, weight: Any) -> Columns:
    graph = model._state.graph
    features, label = named_columns(data, features, label, len(graph.inputs), len(graph.outputs))
    return Columns.of(model._state, features, label, weight)


def _source(parts: dict[str, Any], columns: Columns) -> Source:
    # By module, so that training in this process never imports pyspark.
    on_spark = {type(data).__module__.startswith("pyspark.sql") for data in parts.values()}
    if on_spark == {False}:
        return LocalSource([as_table(name, data, columns) for name, data in parts.items()])
    if on_spark != {True}:
        raise ValueError("validation: expected a Spark DataFrame if, and only if, the data is one")
    from sparkdl.spark.frames import SparkSource

    return SparkSource(list(parts.values()))


@contextmanager
def _reading(
    model: Model,
    objective: Objective,
    parts: dict[str, Any],
    columns: Columns,
    placement: Placement,
    handle_invalid: str,
    **rest: Any,
) -> Iterator[Startup]:
    skip = _checks.choice("handle_invalid", handle_invalid, ("error", "skip")) == "skip"
    with closing(_source(parts, columns)) as source, ExitStack() as stack:
        yield Startup(model._state, objective, source, columns, placement, skip, stack, **rest)
