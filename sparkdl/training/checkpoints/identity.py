"""What a fit must share with a checkpoint for the two to be one run."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from typing import Any

from sparkdl.graph import Array, Graph
from sparkdl.graph.codec import decode
from sparkdl.model import format1_spelling
from sparkdl.model.state import State
from sparkdl.optim.config import to_config
from sparkdl.training.checkpoints.format import Manifest, checksum, from_json, to_json
from sparkdl.training.config import TrainConfig
from sparkdl.training.workers.pool import WorkerPool
from sparkdl.training.workers.spec import PARTS, WorkerSpec


def settings_of(spec: WorkerSpec, config: TrainConfig) -> dict[str, Any]:
    """Not the epochs or the patience, which only say where the run ends."""
    rule = config.early_stopping
    augment = next((field.augment for field in spec.fields if field.augment), None)
    weights = [term.weight for term in config.objective.terms]
    settings = {
        "network": _network(spec.dtype, spec.network),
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


def saved_settings(saved: Manifest, spec: WorkerSpec) -> tuple[dict[str, Any], bool]:
    """In today's spelling, and whether the network had to be taken on trust.

    Version 1 has a digest of a graph of format 1. Where that cannot be made again for certain, the
    dtype and the arrays are all that there is to compare.
    """
    if saved.version > 1:
        return saved.settings, False
    graph = decode(Graph, json.loads(spec.network), "network")
    network = str(saved.settings.get("network"))
    same = network == _network(spec.dtype, json.dumps(format1_spelling.spelled(graph)))
    trusted = not (same or format1_spelling.is_certain(graph)) and network.startswith(spec.dtype)
    today = _network(spec.dtype, spec.network) if same or trusted else network
    return saved.settings | {"network": today}, trusted


def _network(dtype: str, graph: str) -> str:
    return f"{dtype} graph {checksum(graph.encode())[:16]}"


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


def shapes_of(arrays: Mapping[str, Array], names: Iterable[str]) -> dict[str, Any]:
    """A checkpoint's arrays with a colon in their names are not the model's."""
    shapes = {name: array.shape for name, array in arrays.items()}
    return {f"shape of {name}": shapes.get(name) for name in sorted(names) if ":" not in name}


def differences(saved: Mapping[str, Any], given: Mapping[str, Any]) -> list[str]:
    return [
        f"its {name} is {saved.get(name)!s:.300}, and this fit's is {value!s:.300}"
        for name, value in given.items()
        if saved.get(name) != value
    ]
