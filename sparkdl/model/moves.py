"""Where the values of a network's inputs end up, as far as they are only moved."""

import itertools
import math

import numpy as np

from sparkdl.engine.eager import compute
from sparkdl.graph import Array, Emitter, Graph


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
        if node.primitive.only_moves and found.keys() & node.inputs:
            emit = Emitter(np.float64, training=False)
            operands = {
                name: emit.given(found[name] if name in found else np.full(shapes[name], -1))
                for name in filter(None, node.inputs)
            }
            for name, view in zip(node.outputs, node.lower(emit, operands)[0], strict=True):
                found[name] = compute(emit, view)
    return found
