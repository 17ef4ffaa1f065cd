"""What a fit must share with a checkpoint for the two to be one run."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from sparkdl.model.state import State
from sparkdl.optim.config import to_config
from sparkdl.training.assignment import PARTS, Assignment
from sparkdl.training.checkpoints.format import checksum, from_json, to_json
from sparkdl.training.recipe import Recipe
from sparkdl.training.team import Team


def settings_of(assignment: Assignment, recipe: Recipe) -> dict[str, Any]:
    """Not the epochs or the patience, which only say where the run ends."""
    rule = recipe.early_stopping
    augment = next((field.augment for field in assignment.fields if field.augment), None)
    settings = {
        "network": f"{assignment.dtype} graph {checksum(assignment.network.encode())[:16]}",
        "loss": assignment.losses,
        "optimizer": to_config(recipe.optimizer),
        "batch_size": recipe.batch_size,
        "clip_norm": recipe.clip_norm,
        "clip_value": recipe.clip_value,
        "seed": assignment.seed,
        "augment": augment and asdict(augment),
        "early_stopping": rule and {"metric": rule.metric, "min_delta": float(rule.min_delta)},
    }
    return dict(from_json(to_json(settings)))


def data_of(assignment: Assignment, team: Team) -> dict[str, Any]:
    """A shard's digest covers ids, so the names that they stand for are added."""
    names = [sorted((field.vocabularies or {}).items()) for field in assignment.fields]
    found = [
        f"{part.rows:,} rows with digest {checksum(to_json([part.digests, names]))[:16]}"
        for part in team.parts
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
