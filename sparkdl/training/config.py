"""The arguments of `fit` and `evaluate`, checked once and then handed down unchanged."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from sparkdl import _checks, optim
from sparkdl._losses.traced import FunctionLoss
from sparkdl._storage import Location
from sparkdl.data import Augment
from sparkdl.losses import Loss
from sparkdl.metrics import Metric
from sparkdl.model import Model, state_of, state_to_fit
from sparkdl.model.state import State
from sparkdl.optim.groups import require_matches
from sparkdl.optim.rate import Rate
from sparkdl.training.cluster import Cluster
from sparkdl.training.history import Record
from sparkdl.training.inputs.fields import Columns, select
from sparkdl.training.inputs.labels import label_type
from sparkdl.training.inputs.source import Source
from sparkdl.training.objective import Objective, takes_all, takes_pairs
from sparkdl.training.stopping import EarlyStopping
from sparkdl.training.workers.channel import (
    MOST_SHARDS,
    PAIRS_PER_WORKER,
    Placement,
    require_negatives,
)

ColumnNames = str | Sequence[str | Sequence[str]]
Losses = str | Loss | Callable[..., Any] | Sequence[str | Loss | Callable[..., Any]]
Metrics = Sequence[str | Metric] | None
C = TypeVar("C", bound="PassConfig")
Hook = Callable[[Record], object]


@dataclass(frozen=True, kw_only=True)
class PassConfig:
    """What any pass over the data needs: what to read, what to measure, and on which workers."""

    objective: Objective
    columns: Columns
    skip_invalid: bool
    placement: Placement
    batch_size: int
    seed: int = 0
    augment: Augment | None = None
    bf16: bool = False

    def traced(self: C, state: State, source: Source) -> C:
        """With each loss that is a function traced, at the types of the labels in `source`."""
        if not any(isinstance(loss, FunctionLoss) for loss in self.objective.losses):
            return self
        select(source, self.columns)
        labels = [label_type(source, columns) for columns in self.columns.labels]
        objective = self.objective.traced(state, labels, bool(self.columns.weight))
        return replace(self, objective=objective)


@dataclass(frozen=True, kw_only=True)
class EvalConfig(PassConfig):
    """`batch_size` is each worker's own."""

    @classmethod
    def of(
        cls,
        model: Model,
        *,
        loss: Losses,
        loss_weights: Sequence[float] | None,
        metrics: Metrics,
        features: ColumnNames,
        label: ColumnNames | None,
        weight: str | None,
        handle_invalid: str,
        batch_size: int,
        workers: int | None,
        cluster: Cluster | None,
    ) -> "EvalConfig":
        state = state_of(model)
        columns = Columns.of(state, features, label, weight, takes_all(loss))
        return cls(
            objective=Objective.of(
                loss, loss_weights, metrics, state.output_shapes, len(columns.labels)
            ),
            batch_size=_checks.integer("batch_size", batch_size),
            placement=_uncompressed(_placement(workers, None, None, "direct", cluster)),
            columns=columns,
            skip_invalid=_skips(handle_invalid),
        )


@dataclass(frozen=True, kw_only=True)
class TrainConfig(PassConfig):
    """`batch_size` is global. Without `resume`, checkpoints that are already there are ignored."""

    optimizer: optim.Optimizer
    epochs: int
    validating: bool
    early_stopping: EarlyStopping | None
    clip_norm: float | None
    clip_value: float | None
    checkpoint_dir: Location | None
    checkpoint_every: int | None
    on_step: Hook | None
    on_epoch: Hook | None
    progress: bool
    resume: bool = True

    @classmethod
    def of(
        cls,
        model: Model,
        validating: bool,
        *,
        loss: Losses = "cross_entropy",
        loss_weights: Sequence[float] | None = None,
        optimizer: optim.Optimizer | None = None,
        batch_size: int = 128,
        epochs: int = 3,
        features: ColumnNames = "features",
        label: ColumnNames | None = "label",
        weight: str | None = None,
        handle_invalid: str = "error",
        augment: Augment | None = None,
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
    ) -> "TrainConfig":
        """The keywords and their defaults are those of `fit`."""
        state = state_to_fit(model)
        if not state.layout.trainable:
            raise ValueError(
                "model: expected parameters to train, but it has none that is not frozen"
            )
        optimizer = optim.SGD(lr=0.01, momentum=0.9) if optimizer is None else optimizer
        if not isinstance(optimizer, optim.Optimizer):
            _checks.refuse("optimizer", "one from sparkdl.optim, such as optim.Adam()", optimizer)
        require_matches(optimizer.groups, state.names)
        for name, hook in (("on_step", on_step), ("on_epoch", on_epoch)):
            if hook is not None and not callable(hook):
                _checks.refuse(name, "a function", hook)
        if early_stopping is not None:
            expected = "a sparkdl.EarlyStopping"
            _checks.instance("early_stopping", early_stopping, EarlyStopping, expected)
        batch_size = _checks.integer("batch_size", batch_size)
        columns = Columns.of(state, features, label, weight, takes_all(loss))
        placement = _placement(workers, shards, batch_size, aggregation, cluster)
        if takes_pairs(loss):
            require_negatives("batch_size", batch_size, placement.shards or placement.workers or 1)
            placement = replace(placement, fewest_rows=PAIRS_PER_WORKER)
        return cls(
            optimizer=optimizer,
            batch_size=batch_size,
            epochs=_checks.integer("epochs", epochs),
            clip_norm=_limit("clip_norm", clip_norm),
            clip_value=_limit("clip_value", clip_value),
            bf16=_rounds(precision, state),
            progress=_checks.flag("progress", progress),
            objective=Objective.of(
                loss, loss_weights, metrics, state.output_shapes, len(columns.labels)
            ),
            placement=placement,
            columns=columns,
            checkpoint_dir=checkpoint_dir,
            checkpoint_every=_checks.optional_integer("checkpoint_every", checkpoint_every),
            seed=_checks.random_seed(seed),
            skip_invalid=_skips(handle_invalid),
            augment=augment,
            validating=validating,
            early_stopping=early_stopping,
            on_step=on_step,
            on_epoch=on_epoch,
        )

    def __post_init__(self) -> None:
        self.directions()
        if self.checkpoint_dir is None and self.checkpoint_every is not None:
            raise ValueError("checkpoint_every: expected a checkpoint_dir to go with it, got None")

    def steps_per_epoch(self, rows: int) -> int:
        return math.ceil(rows / self.batch_size)

    def directions(self) -> dict[str, bool]:
        """The figures that can be watched, and whether more is better. Refuses any other."""
        figures = self.objective.directions()
        known = {name: up for name, up in figures.items() if name.startswith("loss")}
        known |= {f"val_{name}": up for name, up in figures.items() if self.validating}
        watched = {
            "early_stopping": self.early_stopping and self.early_stopping.metric,
            "ReduceLROnPlateau": Rate(self.optimizer.lr, 1, 1).watches,
        }
        for watcher, name in watched.items():
            if name and name.startswith("val_") and not self.validating:
                raise ValueError(f"{watcher} watches {name!r}, which needs validation= data")
            if name:
                _checks.choice(f"{watcher}: metric", name, known)
        return known


def _placement(
    workers: Any, shards: Any, batch_size: int | None, aggregation: str, cluster: Any
) -> Placement:
    return Placement(
        _checks.optional_integer("workers", workers),
        batch_size,
        _checks.choice("aggregation", aggregation, ("auto", "direct", "sharded")),
        _checks.instance(
            "cluster", Cluster() if cluster is None else cluster, Cluster, "a Cluster"
        ),
        None if shards is None else _checks.integer("shards", shards, maximum=MOST_SHARDS),
    )


def _uncompressed(placement: Placement) -> Placement:
    """An evaluation sends the weights once, and is of the model as it is."""
    return replace(placement, cluster=replace(placement.cluster, compression=None))


def _skips(handle_invalid: str) -> bool:
    return _checks.choice("handle_invalid", handle_invalid, ("error", "skip")) == "skip"


def _rounds(precision: str, state: State) -> bool:
    bf16 = _checks.choice("precision", precision, ("float32", "bf16")) == "bf16"
    if bf16 and state.description.dtype != "float32":
        raise ValueError('precision: "bf16" needs a model whose dtype is float32, got float64')
    return bf16


def _limit(name: str, value: float | None) -> float | None:
    return None if value is None else _checks.number(name, value, above=0)
