"""What a fit must share with a checkpoint for the two to be one run."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from sparkdl.model.state import State
from sparkdl.optim.config import to_config
from sparkdl.training.checkpoints.format import checksum, from_json, to_json
from sparkdl.training.config import TrainConfig
from sparkdl.training.workers.pool import WorkerPool
from sparkdl.training.workers.spec import PARTS, WorkerSpec


def settings_of(spec: WorkerSpec, config: TrainConfig) -> dict[str, Any]:
    """Not the epochs or the patience, which only say where the run ends."""
    rule = config.early_stopping
    augment = next((field.augment for field in spec.fields if field.augment), None)
    weights = [term.weight for term in config.objective.terms]
    settings = {
        "network": f"{spec.dtype} graph {checksum(spec.network.encode())[:16]}",
        "loss": spec.losses,
        "loss_weights": weights if set(weights) != {1} else None,
        "optimizer": to_config(config.optimizer),
        "batch_size": config.batch_size,
        "clip_norm": config.clip_norm,
        "clip_value": config.clip_value,
        "seed": spec.seed,
        "augment": augment and asdict(augment),
        "early_stopping": rule and {"metric": rule.metric, "min_delta": float(rule.min_delta)},
    }
    return dict(from_json(to_json(settings)))


def data_of(spec: WorkerSpec, pool: WorkerPool) -> dict[str, Any]:
    """A shard's digest covers ids, so the names that they stand for are added."""
    names = [sorted((field.vocabularies or {}).items()) for field in spec.fields]
    found = [
        f"{part.rows:,} rows with digest {checksum(to_json([part.digests, names]))[:16]}"
        for part in pool.parts
    ]
    return dict(zip([f"{name} data" for name in PARTS], [*found, None], strict=False))


def frozen_of(state: State) -> dict[str, Any]:
    frozen = state.weights[state.layout.changing :]
    return {"frozen weights' checksum": checksum(frozen.data)[:16]}


def differences(saved: Mapping[str, Any], given: Mapping[str, Any]) -> list[str]:
    return [
        f"its {name} is {saved.get(name)!s:.300}, and this fit's is {value!s:.300}"
        for name, value in given.items()
        if saved.get(name) != value
    ]
