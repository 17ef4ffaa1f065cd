"""The forms of packed rows. ONNX gets them padded, so `tokens` is the batch times the length."""

import numpy as np

from sparkdl.interop.writing.writer import Value, Writer, writes
from sparkdl.primitives.attention import Attention
from sparkdl.primitives.packing import FILLER, Pack, PoolTokens, Unpack

_LOWEST = float(np.finfo(np.float32).min)


def _padding(out: Writer, ids: Value, *axes: int) -> Value:
    """Where it is, with these new axes."""
    found = out.op("Equal", ids, out.constant(0, np.int64))
    return out.op("Unsqueeze", found, out.integers(*axes)) if axes else found


def _in_rows(out: Writer, x: Value, ids: Value) -> Value:
    return out.op("Reshape", x, out.integers(-1, ids.shape[1], *x.shape[1:]))


def _padded(out: Writer, x: Value, ids: Value, filling: float = 0) -> Value:
    return out.op("Where", _padding(out, ids, 2), out.constant(filling), _in_rows(out, x, ids))


@writes(Pack)
def _pack(out: Writer, p: Pack, ids: Value) -> list[Value]:
    padding, places = _padding(out, ids), out.integers(*range(ids.shape[1]))
    if p.skipped:
        counted = out.cast(out.op("Not", out.op("Equal", ids, out.integers(p.skipped))), "int64")
        counts = out.op("Mul", out.op("CumSum", counted, out.constant(1, np.int64)), counted)
        places = out.op("Sub", counts, out.integers(1))
    pairs = (out.integers(FILLER), ids), (out.integers(0), places)
    return [out.op("Reshape", out.op("Where", padding, *x), out.integers(-1)) for x in pairs]


@writes(Attention)
def _attention(out: Writer, p: Attention, q: Value, k: Value, v: Value, ids: Value) -> Value:
    queries, keys, values = (
        out.op("Transpose", _in_rows(out, x, ids), perm=order)
        for x, order in ((q, (0, 2, 1, 3)), (k, (0, 2, 3, 1)), (v, (0, 2, 1, 3)))
    )
    scores = out.op("Mul", out.op("MatMul", queries, keys), out.constant(q.shape[2] ** -0.5))
    scores = out.op("Where", _padding(out, ids, 1, 2), out.constant(_LOWEST), scores)
    y = out.op("MatMul", out.op("Softmax", scores, axis=3), values)
    y = out.op("Transpose", y, perm=(0, 2, 1, 3))
    return out.op("Reshape", y, out.integers(-1, *q.shape[1:]))


@writes(PoolTokens)
def _pool(out: Writer, p: PoolTokens, x: Value, ids: Value) -> Value:
    rows, axis = _padded(out, x, ids, _LOWEST if p.kind == "max" else 0), out.integers(1)
    if p.kind == "first":
        return out.op("Gather", rows, out.constant(0, np.int64), axis=1)
    count = out.op("ReduceSum", out.cast(out.op("Not", _padding(out, ids)), "float"), axis)
    if p.kind == "max":
        largest = out.op("ReduceMax", rows, axis, keepdims=0)
        return out.op("Mul", largest, out.op("Min", count, out.constant(1)))
    total = out.op("ReduceSum", rows, axis, keepdims=0)
    return out.op("Div", total, out.op("Max", count, out.constant(1)))


@writes(Unpack)
def _unpack(out: Writer, p: Unpack, x: Value, ids: Value) -> Value:
    return _padded(out, x, ids)
