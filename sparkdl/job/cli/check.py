"""`sparkdl check`: the real training path on a few rows, and the memory that all will need."""

import copy
import math
import warnings
from contextlib import closing
from dataclasses import replace
from typing import Any

import sparkdl
from sparkdl import optim
from sparkdl.engine.compiler import BoundGraph
from sparkdl.engine.runner import Runner
from sparkdl.job import rows, table
from sparkdl.job.config import Config
from sparkdl.job.network import initial_model, with_data
from sparkdl.job.user_code import training_arguments
from sparkdl.model import state_of
from sparkdl.spark.resources import choose_workers
from sparkdl.training.config import TrainConfig
from sparkdl.training.workers.pool import SkippedValidationRows

SAMPLE = 1000  # rows of each source

# A trial writes nothing, and needs neither the whole cluster nor a schedule for so few steps.
_TRIAL: dict[str, Any] = {
    "epochs": 1,
    "workers": 1,
    "shards": None,
    "optimizer": optim.SGD(lr=1e-12),
    "progress": False,
    "checkpoint_dir": None,
    "checkpoint_every": None,
}


def run(config: Config, in_process: bool = False) -> None:
    network = initial_model(config.model)
    rows.of_training(config, None)  # refuses a missing file before Spark starts

    with rows.session("sparkdl check", in_process) as spark:
        config = rows.with_image_parts(spark, config)
        model = with_data(network, config, spark)
        arguments = table.defaults(model) | training_arguments(config)
        sources = {key: rows.read(spark, x) for key, x in rows.of_training(config, model).items()}
        if model is None:
            model, chosen = table.default_model(config, sources["data.train"], print)
            arguments = chosen | arguments
        print(model.summary(), end="\n\n", flush=True)
        count = 0
        for key, found in sources.items():
            _try(config, copy.deepcopy(model), found, arguments)
            count += (size := found.count())
            print(f"{key}: {size:,} rows, of which {min(size, SAMPLE):,} were tried", flush=True)
        settings = _settings(model, found, arguments)
        workers = settings.placement.workers or (
            choose_workers(spark, settings.placement)[1] if spark else 1
        )
    print(f"\n{memory(settings, model, count, workers)}\n\nThe configuration is ready to train.")


def _settings(
    model: sparkdl.Model, found: rows.SourceFrame, arguments: dict[str, Any]
) -> TrainConfig:
    arguments = arguments | found.column_arguments(model)
    arguments.pop("checkpoint_every", None)  # which goes with the job's own folder
    settings = TrainConfig.of(model, True, **arguments)
    with closing(found.source()) as source:
        return settings.traced(state_of(model), source)


def _try(
    config: Config, model: sparkdl.Model, found: rows.SourceFrame, arguments: dict[str, Any]
) -> None:
    """The sample is its own validation, since another could hold classes that it lacks."""
    sample = found.first(SAMPLE).frame
    validates = config.data.validation or config.data.validation_fraction
    arguments = arguments | found.column_arguments(model) | _TRIAL
    if cluster := arguments.get("cluster"):
        arguments["cluster"] = replace(cluster, min_workers=None, max_workers=None)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", SkippedValidationRows)
        sparkdl.fit(
            model,
            sample,
            validation=sample if validates else None,
            **arguments,
        )


def memory(settings: TrainConfig, model: sparkdl.Model, count: int, workers: int) -> str:
    """For `count` rows. Rows are taken as dense, texts as full, and gradients as sent whole."""
    state, placement = state_of(model), settings.placement
    share = math.ceil(min(settings.batch_size, count) / (placement.shards or workers))
    bound = BoundGraph(state.graph, state.layout, state.weights, state.weights.copy())
    runner = Runner(bound, 1, settings.objective)
    full = state.graph.sizes([(share, *each.shape) for each in state.graph.inputs])["tokens"]
    plan = runner.step(share, bool(settings.columns.weight), training=True, tokens=full)
    batch = sum(each.nbytes for each in plan.batch)
    weights = state.weights.nbytes
    moments = weights * len(settings.optimizer._rule().state)
    worker = {
        "rows": min(batch // share * math.ceil(count / workers), placement.cluster._shard_bytes()),
        "weights and gradient": 2 * weights,
        "a batch": batch + plan.binding.arena_bytes + runner.workspace.scratch.size,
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


def _size(size: int) -> str:
    power = min(3, max(1, (size.bit_length() - 1) // 10))
    return f"{size / 1024**power:,.1f} {'KMG'[power - 1]}iB"
