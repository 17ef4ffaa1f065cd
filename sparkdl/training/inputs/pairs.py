"""The field that the contrastive loss gets in place of a label."""

from collections.abc import Sequence

import numpy as np

from sparkdl._losses.contrastive import PAIR
from sparkdl.data import Field
from sparkdl.data.pairs import PairField
from sparkdl.graph import Array, Graph
from sparkdl.model.moves import numbered


def with_pair(fields: Sequence[Field], graph: Graph) -> list[Field]:
    """`fields` are the graph's inputs, and perhaps the row weights."""
    count, sides = len(graph.inputs), [_places_read(graph, each) for each in graph.outputs]
    pair = PairField(fields[count - 1].columns, PAIR.shape, "int64", "label", sides=sides)
    return [*fields[:count], pair, *fields[count:]]


def _places_read(graph: Graph, output: str) -> Array:
    """Those of a row's values, numbered through all inputs, on which an output depends."""
    part = graph.ending_at(output)
    numbers = numbered(part)
    read = [name for node in part.nodes if not node.primitive.only_moves for name in node.reads]
    found = [numbers[name].ravel() for name in (*read, output) if name in numbers]
    return np.setdiff1d(np.concatenate([[-1], *found]), [-1])
