"""One checkpoint: a JSON manifest that has its own checksum, and that of a safetensors file."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from sparkdl import _checks
from sparkdl.graph import Array
from sparkdl.model.manifest import too_new

FORMAT = "sparkdl-checkpoint"
VERSION = 2


class TooNew(ValueError):
    """Not damage, so no reason to fall back on an older checkpoint."""


@dataclass(frozen=True)
class Manifest:
    """`epoch` counts the epochs that have ended, validation included, of the `epochs` asked for.

    settings, data: what a fit must share with this one to resume it.
    workers: the number of shards. Unless the fit was `sharded` by name, each worker began with one.
    arithmetic: each shard's instruction set and compression, the version, and the driver's set.
    rate, stopping: the states of the schedule and of early stopping.
    best: the step and the figure of the run's best checkpoint so far, if it has one.
    history: the newest page of the journal.
    version: that of the format, which says how `settings` are spelt.
    """

    step: int
    epoch: int
    epochs: int
    workers: int
    settings: dict[str, Any]
    data: dict[str, Any]
    arithmetic: list[str]
    rate: dict[str, Any]
    stopping: dict[str, Any]
    best: dict[str, Any]
    history: dict[str, Any]
    version: int = VERSION
    sharded: bool = False

    def __post_init__(self) -> None:
        _checks.integer("step", self.step, maximum=2**62)
        _checks.integer("epoch", self.epoch, 0, _checks.integer("epochs", self.epochs))
        _checks.instance("arithmetic", self.arithmetic, list, "a list")
        _checks.integer("workers", self.workers, maximum=len(self.arithmetic))
        for name in ("settings", "data", "rate", "stopping", "best", "history"):
            _checks.instance(name, getattr(self, name), dict, "a table")
        if self.best:
            _checks.integer("best: step", self.best.get("step"), maximum=self.step)
            _checks.number("best: figure", self.best.get("figure"))


@dataclass(frozen=True)
class Checkpoint:
    """The model's arrays have the names of `state_dict()`. The others' names have a colon."""

    manifest: Manifest
    arrays: Mapping[str, Array]


def checksum(data: bytes | memoryview) -> str:
    return hashlib.sha256(data).hexdigest()


def to_json(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def from_json(data: bytes) -> Any:
    try:
        return json.loads(data)
    except (RecursionError, ValueError) as error:
        raise ValueError(f"it is not JSON: {error}") from None


def write_manifest(manifest: Manifest, arrays: str) -> bytes:
    """`arrays` is their checksum."""
    body = {"arrays": arrays} | vars(manifest)
    header = {"format": FORMAT, "version": body.pop("version"), "sha256": checksum(to_json(body))}
    return to_json(header | {"checkpoint": body})


def read_manifest(data: bytes) -> tuple[Manifest, str]:
    """Also returns the checksum of its arrays."""
    header = from_json(data)
    if not isinstance(header, dict) or header.get("format") != FORMAT:
        raise ValueError("it does not describe a sparkdl checkpoint")
    if (version := _checks.integer("version", header.get("version"))) > VERSION:
        raise TooNew(too_new(version, VERSION))
    body = header.get("checkpoint")
    if not isinstance(body, dict) or checksum(to_json(body)) != header.get("sha256"):
        raise ValueError("its checksum does not match")
    given: dict[str, Any] = {field.name: body.get(field.name) for field in fields(Manifest)}
    given |= {"version": version, "sharded": body.get("sharded") is True}
    return Manifest(**given), str(body.get("arrays"))
