"""Optimizers as JSON, for TOML files, Spark ML persistence and checkpoints.

`{"name": "adam", "lr": 0.001}`, where `lr` may be a schedule: `{"name": "cosine", "lr": 0.1}`.
"""

from collections.abc import Mapping
from dataclasses import MISSING, fields
from typing import Any

from sparkdl._checks import choice, refuse
from sparkdl.optim import optimizers, schedules
from sparkdl.optim.groups import Group
from sparkdl.optim.optimizers import Optimizer

OPTIMIZERS: dict[str, type] = {
    "sgd": optimizers.SGD,
    "adam": optimizers.Adam,
    "adamw": optimizers.AdamW,
    "rmsprop": optimizers.RMSprop,
    "adagrad": optimizers.Adagrad,
    "lars": optimizers.LARS,
    "lamb": optimizers.LAMB,
}
SCHEDULES: dict[str, type] = {
    "step": schedules.StepLR,
    "multi_step": schedules.MultiStepLR,
    "exponential": schedules.ExponentialLR,
    "polynomial": schedules.PolynomialLR,
    "cosine": schedules.CosineAnnealingLR,
    "one_cycle": schedules.OneCycleLR,
    "plateau": schedules.ReduceLROnPlateau,
    "warmup": schedules.Warmup,
}
_NAMES = {kind: name for name, kind in (OPTIMIZERS | SCHEDULES).items()}
_DEEPEST = 3  # an optimizer, a warm-up and a schedule


def to_config(optimizer: Optimizer) -> dict[str, Any]:
    """Every argument, so that a later change of a default cannot alter it. TOML has no `None`."""
    return _write(optimizer)


def from_config(config: Mapping[str, Any]) -> Optimizer:
    optimizer: Optimizer = _read(["optimizer"], config, OPTIMIZERS)
    return optimizer


def _write(described: Any) -> dict[str, Any]:
    if type(described) not in _NAMES:
        refuse("optimizer", "an optimizer or schedule of sparkdl.optim", described)
    config: dict[str, Any] = {"name": _NAMES[type(described)]}
    for field in fields(described):
        value = getattr(described, field.name)
        if isinstance(value, schedules.Schedule):
            config[field.name] = _write(value)
        elif field.name == "groups":
            tables = [{key: x for key, x in vars(each).items() if x is not None} for each in value]
            config |= {"groups": tables} if tables else {}
        elif value is not None:
            config[field.name] = list(value) if isinstance(value, tuple) else value
    return config


def _read(path: list[str], config: object, kinds: Mapping[str, type]) -> Any:
    where = ".".join(path)
    if not isinstance(config, Mapping) or "name" not in config:
        refuse(where, f"a table with a name ({', '.join(kinds)})", config)
    arguments = dict(config)
    name = arguments.pop("name")
    name = choice(f"{where}.name", name.strip().lower() if isinstance(name, str) else name, kinds)
    known = {field.name: field for field in fields(kinds[name])}
    for key in arguments:
        choice(f"{where} ({name}): key", key, known)
    required = [key for key, field in known.items() if field.default is MISSING]
    if not arguments.keys() >= set(required):
        refuse(f"{where} ({name})", f"the keys {required}", list(arguments))
    if isinstance(arguments.get("lr"), Mapping) and len(path) < _DEEPEST:
        arguments["lr"] = _read([*path, "lr"], arguments["lr"], SCHEDULES)
    if "groups" in arguments:
        arguments["groups"] = _groups(f"{where}.groups", arguments["groups"])
    return kinds[name](**arguments)


def _groups(where: str, tables: object) -> list[Group]:
    if not isinstance(tables, list | tuple) or not all(isinstance(x, Mapping) for x in tables):
        refuse(where, f"a list of tables, each under [[{where}]]", tables)
    return [Group(**table) for table in tables]
