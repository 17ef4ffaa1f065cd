"""Arrow columns to tensors: checks of the data, shards, batches and spill."""

from sparkdl.data.arrays import arrays_to_batches
from sparkdl.data.faults import DataError
from sparkdl.data.fields import Augment, Field
from sparkdl.data.reader import convert
from sparkdl.data.schema import check_schema, row_shape
from sparkdl.data.shard import Shard, ShardBuilder

__all__ = [
    "Augment",
    "DataError",
    "Field",
    "Shard",
    "ShardBuilder",
    "arrays_to_batches",
    "check_schema",
    "convert",
    "row_shape",
]
