"""Carrying many scalar columns through a shuffle as a few arrays.

Spark plans, and generates code, for each column of each operator. With thousands of columns that
takes far longer than moving their rows.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
from pyspark.sql.types import BooleanType, DataType, NumericType, StringType

_FEWEST = 32  # columns of one type that are worth an array

Packs = Mapping[str, Sequence[str]]  # each array's name, and the columns in it


def packs_of(types: Mapping[str, DataType]) -> Packs:
    alike = defaultdict(list)
    for name, kind in types.items():
        if isinstance(kind, NumericType | BooleanType | StringType):
            alike[kind].append(name)
    return {f"from_{names[0]}": names for names in alike.values() if len(names) >= _FEWEST}


def packed(names: Sequence[str], packs: Packs) -> dict[str, str]:
    """The columns that carry those of these names, each with its SQL expression."""
    members = {name for pack in packs.values() for name in pack}
    arrays = {name: f"array({', '.join(pack)})" for name, pack in packs.items()}
    return {name: name for name in names if name not in members} | arrays


def unpacked(batch: pa.RecordBatch, packs: Packs) -> dict[str, pa.Array]:
    """The batch's columns by name, with those in the arrays."""
    columns, rows = dict(zip(batch.schema.names, batch.columns, strict=True)), len(batch)
    for name, pack in packs.items():
        places = np.arange(rows * len(pack)).reshape(rows, len(pack))
        by_column = columns.pop(name).flatten().take(places.T.ravel())
        columns |= {member: by_column.slice(i * rows, rows) for i, member in enumerate(pack)}
    return columns
