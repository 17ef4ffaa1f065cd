"""The share of an Arrow table's rows that is held out: the very rows that Spark would choose."""

import struct
from typing import Any

import pyarrow as pa
from xxhash import xxh64_intdigest

from sparkdl.data import kinds
from sparkdl.files.columns import ColumnSpec

BUCKETS = 2**30

_SPARKS_SEED = 42
_LONG_DIGITS = 18  # of a decimal that Spark keeps as a long


def salt(seed: int) -> str:
    return f"validation {seed}"


def split(
    table: pa.Table, columns: ColumnSpec, fraction: float, seed: int
) -> tuple[pa.Table, pa.Table]:
    """Training and validation rows, by Spark's `xxhash64` of the salt and the features."""
    digests = [xxh64_intdigest(salt(seed).encode(), _SPARKS_SEED)] * len(table)
    for name in columns.features:
        column = table[name].cast(_as_stored(table[name].type))
        pairs = zip(column.to_pylist(), digests, strict=True)
        digests = [_digest(value, column.type, so_far) for value, so_far in pairs]
    held_out = [each % BUCKETS < round(fraction * BUCKETS) for each in digests]
    sides = (pa.array([x == side for x in held_out], pa.bool_()) for side in (False, True))
    return table.filter(next(sides)), table.filter(next(sides))


def _as_stored(kind: pa.DataType) -> pa.DataType:
    """Times as the integers that they are."""
    if kinds.is_list(kind):
        return pa.list_(_as_stored(kind.value_type))
    if pa.types.is_struct(kind):
        return pa.struct([(each.name, _as_stored(each.type)) for each in kind])
    if pa.types.is_temporal(kind):
        return pa.int32() if kind.bit_width == 32 else pa.int64()
    return kind


def _digest(value: Any, kind: pa.DataType, seed: int) -> int:
    if isinstance(value, list):
        for each in value:
            seed = _digest(each, kind.value_type, seed)
    elif isinstance(value, dict):
        for member in kind:
            seed = _digest(value[member.name], member.type, seed)
    elif value is not None:
        seed = xxh64_intdigest(_bytes(value, kind), seed)
    return seed


def _bytes(value: Any, kind: pa.DataType) -> bytes:
    if isinstance(value, str | bytes):
        return value.encode() if isinstance(value, str) else value
    if isinstance(value, float):  # All NaNs are one, and so are both zeros.
        value = value + 0.0 if value == value else float("nan")
        return struct.pack("<d" if kind.bit_width == 64 else "<f", value)
    if isinstance(value, int):
        return struct.pack("<q" if kind.bit_width == 64 else "<i", value)
    unscaled = int(f"{value:.{kind.scale}f}".replace(".", ""))
    if kind.precision <= _LONG_DIGITS:
        return struct.pack("<q", unscaled)
    return unscaled.to_bytes(max(unscaled, ~unscaled).bit_length() // 8 + 1, "big", signed=True)
