"""Small Arrow columns, and ways to read them."""

import numpy as np
import pyarrow as pa

from sparkdl.data import ShardBuilder, convert

VECTOR = pa.struct(
    [
        ("type", pa.int8()),
        ("size", pa.int32()),
        ("indices", pa.list_(pa.int32())),
        ("values", pa.list_(pa.float64())),
    ]
)


def dense(values):
    return {"type": 1, "values": values}


def sparse(size, indices, values):
    return {"type": 0, "size": size, "indices": indices, "values": values}


def vectors(*rows):
    return pa.array(rows, VECTOR)


def sparse_vectors(matrix):
    return vectors(*(sparse(len(row), np.flatnonzero(row), row[row != 0]) for row in matrix))


def batch(**columns):
    return pa.RecordBatch.from_pydict(columns)


def build(batches, fields, skip_invalid=False, memory=None, spill_dirs=(), ordered=True):
    builder = ShardBuilder(
        fields, skip_invalid=skip_invalid, memory=memory, spill_dirs=spill_dirs, ordered=ordered
    )
    for each in batches:
        builder.add(each)
    return builder.finish()


def fill(shard, fields, start=0, stop=None, order=None):
    stop = shard.rows if stop is None else stop
    outs = [np.full((stop - start, *field.shape), 77, dtype=field.dtype) for field in fields]
    shard.fill(outs, start, stop, order)
    return outs


def read(data, field, skip_invalid=False):
    """The field's tensor, on which scoring, a shard in memory and one on disk must agree."""
    (tensor,), _ = convert(data, [field], skip_invalid=skip_invalid)
    assert tensor.dtype == field.dtype
    assert tensor.flags.c_contiguous
    for memory in (None, 0):
        with build([data], [field], skip_invalid, memory) as shard:
            np.testing.assert_array_equal(fill(shard, [field])[0], tensor)
    return tensor
