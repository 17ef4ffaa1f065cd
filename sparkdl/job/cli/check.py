"""`sparkdl check`: the real training path on a few rows, and the memory that all will need."""

import inspect
import math
import warnings
from typing import Any

import sparkdl
from sparkdl import _checks, optim
from sparkdl.engine.plan import Subject
from sparkdl.engine.runner import Runner
from sparkdl.job import rows
from sparkdl.job.config import Config
from sparkdl.job.network import initial_model
from sparkdl.model import state_of
from sparkdl.spark.resources import choose_workers
from sparkdl.spark.session import job_session
from sparkdl.training.objective import Objective
from sparkdl.training.workers.channel import Placement
from sparkdl.training.workers.pool import SkippedValidationRows

SAMPLE = 1000  # rows of each source

# A trial writes nothing, and needs neither the whole cluster nor a schedule for so few steps.
_TRIAL: dict[str, Any] = {
    "epochs": 1,
    "workers": 1,
    "optimizer": optim.SGD(lr=1e-12),
    "progress": False,
    "checkpoint_dir": None,
    "checkpoint_every": None,
}


def run(config: Config) -> None:
    data, model = config.data, initial_model(config.model)
    locations = {"data.train": data.train}
    if data.validation is not None:
        locations["data.validation"] = data.validation
    sources = {key: rows.describe(config, model, key, at) for key, at in locations.items()}
    print(model.summary(), end="\n\n", flush=True)

    with job_session("sparkdl check") as spark:
        count = 0
        for key, source in sources.items():
            found = rows.read(spark, source)
            _try(config, found)
            count += (size := found.frame.count())
            print(f"{key}: {size:,} rows, of which {min(size, SAMPLE):,} were tried", flush=True)
        placement = _placement(config)
        workers = placement.workers or choose_workers(spark, placement)[0]
    print(f"\n{memory(config, model, count, workers)}\n\nThe configuration is ready to train.")


def _try(config: Config, found: rows.SourceFrame) -> None:
    """The sample is its own validation, since another could hold classes that it lacks."""
    model, sample = initial_model(config.model), found.frame.limit(SAMPLE)
    validates = config.data.validation or config.data.validation_fraction
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", SkippedValidationRows)
        sparkdl.fit(
            model,
            sample,
            validation=sample if validates else None,
            **found.column_arguments(model),
            **config.training | _TRIAL,
        )


def memory(config: Config, model: sparkdl.Model, count: int, workers: int) -> str:
    """For `count` rows. Rows are taken as dense, and each worker's gradient as sent whole."""
    state, placement = state_of(model), _placement(config)
    assert placement.batch_size is not None
    share = math.ceil(min(placement.batch_size, count) / workers)
    objective = Objective.of(
        config.training.get("loss", "cross_entropy"), None, state.output_shapes
    )
    runner = Runner(Subject(state.graph, state.layout, state.weights, state.weights.copy()), 1)
    plan = runner.step(
        share, objective.losses, config.data.columns.weight is not None, training=True
    )
    batch = sum(each.nbytes for each in plan.batch)
    weights = state.weights.nbytes
    optimizer = config.training.get("optimizer", optim.SGD(momentum=0.9))
    moments = weights * len(optimizer._rule().state)
    worker = {
        "rows": min(batch // share * math.ceil(count / workers), placement.cluster._shard_bytes()),
        "weights and gradient": 2 * weights,
        "a batch": batch + runner.workspace.arena.size + runner.workspace.scratch.size,
    }
    driver = {
        "weights and gradients": (2 + workers) * weights,
        "optimizer": moments,
        "checkpoints": weights + moments,
    }
    lines = [f"Memory with {workers} worker{'s' * (workers > 1)}, beside Python's own and the JVM:"]
    for name, parts in ("each worker", worker), ("the driver", driver):
        listed = ", ".join(f"{part} {_size(size)}" for part, size in parts.items())
        lines.append(f"  {name:<12} about {_size(sum(parts.values()))} ({listed})")
    return "\n".join(lines)


def _placement(config: Config) -> Placement:
    given = config.training
    return Placement(
        _checks.optional_integer("workers", given.get("workers")),
        given.get("batch_size", inspect.signature(sparkdl.fit).parameters["batch_size"].default),
        "auto",
        given.get("cluster", sparkdl.Cluster()),
    )


def _size(size: int) -> str:
    power = min(3, max(1, (size.bit_length() - 1) // 10))
    return f"{size / 1024**power:,.1f} {'KMG'[power - 1]}iB"
