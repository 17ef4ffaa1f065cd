"""Where the values of a network's inputs end up, as far as they are only moved."""

import itertools
import math
from functools import partial

import numpy as np

from sparkdl.engine.eager import compute
from sparkdl.graph import Array, Graph
from sparkdl.language import apply


def spans(graph: Graph) -> list[slice]:
    """The values of one row are numbered through all inputs. These are each input's numbers."""
    ends = itertools.accumulate((math.prod(each.shape) for each in graph.inputs), initial=0)
    return list(itertools.starmap(slice, itertools.pairwise(ends)))


def numbered(graph: Graph) -> dict[str, Array]:
    """Each input, and each value that is moved from one, as those numbers in a batch of one row.
    What was joined to them from elsewhere is -1."""
    shapes = graph.shapes(rows=1)
    found = {
        each.name: np.arange(span.start, span.stop).reshape(1, *each.shape)
        for each, span in zip(graph.inputs, spans(graph), strict=True)
    }
    for node in graph.nodes:
        if node.primitive.only_moves and found.keys() & node.reads:
            operands = [
                found[x] if x in found else np.full(shapes[x], -1) for x in node.inputs if x
            ]
            moved = partial(apply, node.primitive.sized({"batch": 1}))
            found[node.outputs[0]] = compute(moved, *operands)
    return found
