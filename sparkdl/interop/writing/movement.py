"""The forms of the operations that rearrange values, or pick them by their places."""

import numpy as np

from sparkdl.graph import Size
from sparkdl.interop.writing.writer import Value, Writer, writes
from sparkdl.primitives import indexing, movement


@writes(movement.Reshape)
def _reshape(out: Writer, p: object, x: Value, like: Value | None = None) -> Value:
    shape = out.result.shape
    if shape == x.shape:
        return x
    return out.op("Reshape", x, out.integers(*(-1 if isinstance(n, Size) else n for n in shape)))


@writes(movement.Flatten)
def _flatten(out: Writer, p: movement.Flatten, x: Value) -> Value:
    rank = len(x.shape)
    whole_rows = (p.first % rank, p.last % rank) == (1, rank - 1)
    return out.op("Flatten", x) if whole_rows else _reshape(out, p, x)


@writes(movement.Permute)
def _permute(out: Writer, p: movement.Permute, x: Value) -> Value:
    return out.op("Transpose", x, perm=p.order) if p.order else x


@writes(movement.Unsqueeze)
def _unsqueeze(out: Writer, p: movement.Unsqueeze, x: Value) -> Value:
    return out.op("Unsqueeze", x, out.integers(p.axis))


@writes(movement.Expand)
def _expand(out: Writer, p: object, x: Value, like: Value | None = None) -> Value:
    shape = out.result.shape
    own = (1,) * (len(shape) - len(x.shape)) + x.shape
    spread = tuple(1 if a == b else a for a, b in zip(shape, own, strict=True))
    return x if shape == x.shape else out.op("Expand", x, out.sizes(spread))


@writes(movement.Slice)
def _slice(out: Writer, p: movement.Slice, x: Value) -> Value:
    taken = p.taken(x.shape)
    stop = taken.stop if taken.stop >= 0 else -(2**63)  # -1 would count from the end
    return out.op("Slice", x, *map(out.integers, (taken.start, stop, p.axis, taken.step)))


@writes(movement.Select)
def _select(out: Writer, p: movement.Select, x: Value) -> Value:
    if x.shape[p.axis] == 1:
        return out.op("Squeeze", x, out.integers(p.axis))
    return out.op("Gather", x, out.constant(p.index, np.int64), axis=p.axis)


@writes(movement.Concatenate)
def _concatenate(out: Writer, p: movement.Concatenate, *parts: Value) -> Value:
    return out.op("Concat", *parts, axis=p.axis)


@writes(movement.Pad)
def _pad(out: Writer, p: movement.Pad, x: Value) -> Value:
    leading = [0] * (len(x.shape) - len(p.before))
    return out.op("Pad", x, out.integers(*leading, *p.before, *leading, *p.after))


@writes(indexing.Take)
def _take(out: Writer, p: indexing.Take, x: Value, index: Value) -> Value:
    return out.op("Gather", x, index, axis=p.axis)


@writes(indexing.Gather)
def _gather(out: Writer, p: indexing.Gather, x: Value, index: Value) -> Value:
    return out.op("GatherElements", x, _expand(out, p, index), axis=p.axis)


@writes(indexing.OneHot)
def _one_hot(out: Writer, p: indexing.OneHot, ids: Value) -> Value:
    classes = out.constant(np.arange(int(p.classes)), np.int64)
    return out.op("Equal", out.op("Unsqueeze", ids, out.integers(-1)), classes)
