"""Graphs as JSON. Reading follows the dataclasses' annotations, and refuses anything else."""

import dataclasses
import functools
import math
import reprlib
import types
import typing
from typing import Any, Literal, TypeVar

from sparkdl.graph.primitive import PRIMITIVES, Primitive

T = TypeVar("T")


def encode(value: object) -> Any:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {name: encode(getattr(value, name)) for name in _fields(type(value))}
        # A network is known by the digest of its JSON, which a new field must not change.
        for each in dataclasses.fields(value):
            if each.metadata.get("omit_default") and fields[each.name] == each.default:
                del fields[each.name]
        return {"op": value.name, **fields} if isinstance(value, Primitive) else fields
    if isinstance(value, tuple):
        return [encode(each) for each in value]
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)  # JSON has no such numbers
    return value


def decode(kind: type[T], data: object, where: str) -> T:
    result: T = _decode(kind, data, where)
    return result


@functools.cache
def _fields(kind: Any) -> dict[str, Any]:
    hints = typing.get_type_hints(kind)
    return {each.name: hints[each.name] for each in dataclasses.fields(kind) if not each.kw_only}


def _decode(kind: Any, data: Any, where: str) -> Any:
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        for part in parts:
            try:
                return _decode(part, data, where)
            except ValueError:
                continue
    elif origin is Literal:
        if data in parts:
            return data
    elif origin is tuple and isinstance(data, list):
        kinds = parts[:1] * len(data) if parts[-1] is ... else parts
        if len(kinds) == len(data):
            return tuple(_decode(kinds[i], each, f"{where}[{i}]") for i, each in enumerate(data))
    elif dataclasses.is_dataclass(kind) and isinstance(data, dict):
        return _record(kind, dict(data), where)
    elif (kind is float and type(data) is int and abs(data) < 2**63) or (
        kind is float and data in ("inf", "-inf", "nan")
    ):
        return float(data)
    elif type(data) is kind:
        return data
    raise ValueError(f"{where}: unexpected value {reprlib.repr(data)}")


def _record(kind: Any, data: dict[str, Any], where: str) -> Any:
    if kind is Primitive:
        name = data.pop("op", None)
        if not isinstance(name, str) or name not in PRIMITIVES:
            raise ValueError(f"{where}: unknown operation {reprlib.repr(name)}")
        kind = PRIMITIVES[name]
    fields = _fields(kind)
    if unknown := data.keys() - fields.keys():
        raise ValueError(f"{where}: unknown keys {reprlib.repr(sorted(unknown))}")
    values = {name: _decode(fields[name], each, f"{where}.{name}") for name, each in data.items()}
    try:
        return kind(**values)
    except TypeError as error:
        raise ValueError(f"{where}: {error}") from None
