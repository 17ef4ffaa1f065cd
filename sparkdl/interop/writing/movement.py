"""The forms of the operations that rearrange values."""

import numpy as np

from sparkdl.interop.writing.writer import Value, Writer, writes
from sparkdl.primitives import movement


@writes(movement.Reshape)
def _reshape(out: Writer, p: movement.Reshape, x: Value) -> Value:
    return out.op("Reshape", x, out.integers(*p.shape))


@writes(movement.Flatten)
def _flatten(out: Writer, p: movement.Flatten, x: Value) -> Value:
    rank = len(x.shape)
    first, end = p.first % rank, p.last % rank + 1
    if (first, end) == (1, rank):
        return out.op("Flatten", x)
    kept = out.integers(*[0] * first, -1)
    return out.op("Reshape", x, out.op("Concat", kept, out.op("Shape", x, start=end), axis=0))


@writes(movement.Permute)
def _permute(out: Writer, p: movement.Permute, x: Value) -> Value:
    return out.op("Transpose", x, perm=[axis % len(x.shape) for axis in p.order])


@writes(movement.Unsqueeze)
def _unsqueeze(out: Writer, p: movement.Unsqueeze, x: Value) -> Value:
    return out.op("Unsqueeze", x, out.integers(p.axis))


@writes(movement.Slice)
def _slice(out: Writer, p: movement.Slice, x: Value) -> Value:
    start, stop, step = slice(p.start, p.stop, p.step).indices(x.shape[p.axis])
    return out.op("Slice", x, *map(out.integers, (start, stop, p.axis, step)))


@writes(movement.Select)
def _select(out: Writer, p: movement.Select, x: Value) -> Value:
    return out.op("Gather", x, out.constant(p.index, np.int64), axis=p.axis)


@writes(movement.Concatenate)
def _concatenate(out: Writer, p: movement.Concatenate, *parts: Value) -> Value:
    return out.op("Concat", *parts, axis=p.axis)


@writes(movement.Pad)
def _pad(out: Writer, p: movement.Pad, x: Value) -> Value:
    leading = [0] * (len(x.shape) - len(p.before))
    return out.op("Pad", x, out.integers(*leading, *p.before, *leading, *p.after))
