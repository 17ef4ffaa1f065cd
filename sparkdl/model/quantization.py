"""A model with int8 products in place of those float ones that are the better for it."""

import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from sparkdl.graph import Array, Distribution, Graph, Node, Parameter, Size, Sizes, Value
from sparkdl.graph.primitive import needed
from sparkdl.model.calibration import Int8Weights, calibrated, relative_error
from sparkdl.model.passes import FEWEST_ROWS_AT_ONCE, Passes
from sparkdl.model.state import State
from sparkdl.primitives.elementwise import Random
from sparkdl.primitives.int8 import DEEPEST, Int8MatMul, packed
from sparkdl.primitives.product import MatMul

ROWS = 256  # of a sample
# Under these, rounding the rows can cost more than int8 saves.
NARROWEST, FEWEST_WEIGHTS = 64, 128 * 128
LARGEST_ERROR = 0.05

_VECTORS = 2048  # that are kept of each product's input


def quantized(state: State, inputs: Sequence[Array]) -> State:
    """`inputs` are a sample of rows. The result computes what `state` does in inference."""
    graph = state.graph.in_mode(training=False)
    groups = _products(graph)
    seen = _observed(state, [node for group in groups for node in group], inputs)
    arrays, added = state.arrays(), list[Parameter]()
    changed: dict[Node, Node] = {}
    for group in groups:
        first = group[0]
        matrix, *bias = _computed(state, [*filter(None, first.inputs[1:])], inputs)
        vectors = np.concatenate([x for node in group for x in seen[node.inputs[0]]])
        if not (weights := _harmless(matrix, bias[0] if bias else np.zeros(1), vectors)):
            continue
        held = weights._replace(integers=packed(weights.integers))._asdict()
        stem = next(x for x in _stems(first) if not any(f"{x}.{part}" in arrays for part in held))
        held = {f"{stem}.{part}": array for part, array in held.items()}
        arrays |= held
        added += itertools.starmap(_parameter, held.items())
        for node in group:
            changed[node] = replace(node, primitive=Int8MatMul(), inputs=(node.inputs[0], *held))
    nodes = needed([changed.get(node, node) for node in graph.nodes], graph.outputs)
    read = {name for node in nodes for name in node.inputs}
    parameters = tuple(each for each in (*graph.parameters, *added) if each.name in read)
    graph = replace(graph, nodes=tuple(nodes), parameters=parameters)
    centres = tuple(each for each in state.description.centres if each.mean in read)
    result = State(replace(state.description, graph=graph, centres=centres))
    result.load(arrays, strict=False)
    return result


def _products(graph: Graph) -> list[list[Node]]:
    """Those of rows with a large enough fixed matrix, in groups that share their weights."""
    values = graph.values()
    varying: set[str | None] = {each.name for each in graph.inputs}
    groups = defaultdict(list)
    for node in graph.nodes:
        if isinstance(node.primitive, Random) or varying.intersection(node.inputs):
            varying.update(node.outputs)
        if isinstance(node.primitive, MatMul) and varying.isdisjoint(node.inputs[1:]):
            _, matrix, *bias = values[node.outputs[0]].operands
            assert matrix is not None
            if _gains(matrix.shape) and node.inputs[0] in varying:
                groups[tuple(map(_origin, (matrix, *bias)))].append(node)
    return list(groups.values())


def _gains(shape: Sizes) -> bool:
    if len(shape) != 2 or any(isinstance(size, Size) for size in shape):
        return False
    depth, columns = map(int, shape)
    return NARROWEST <= depth <= DEEPEST and columns >= max(NARROWEST, FEWEST_WEIGHTS / depth)


def _origin(value: Value | None) -> Hashable:
    """Equal for the weights of each call of one layer."""
    if value and value.node and value.node.primitive.only_moves:
        return value.primitive, *map(_origin, value.operands)
    return value


def _passes(state: State, names: Sequence[str]) -> Passes:
    part = State(replace(state.description, graph=state.graph.ending_at(*names)))
    part.weights = state.weights
    return Passes(part)


def _computed(state: State, names: Sequence[str], inputs: Sequence[Array]) -> list[Array]:
    """Values that do not depend on the rows."""
    return _passes(state, names).predict([each[:1] for each in inputs])


def _observed(
    state: State, nodes: Sequence[Node], inputs: Sequence[Array]
) -> Mapping[str | None, list[Array]]:
    """Some vectors of each product's input, drawn evenly from all the rows."""
    names = list(dict.fromkeys(str(node.inputs[0]) for node in nodes))
    seen: dict[str | None, list[Array]] = {name: [] for name in names}
    if not names:
        return seen
    passes, random = _passes(state, names), np.random.default_rng(0)
    starts = range(0, len(inputs[0]), FEWEST_ROWS_AT_ONCE)  # each product's input is held
    for start in starts:
        found = passes.predict([each[start : start + FEWEST_ROWS_AT_ONCE] for each in inputs])
        for name, array in zip(names, found, strict=True):
            vectors = array.reshape(-1, array.shape[-1])
            vectors = vectors[random.permutation(len(vectors))[: _VECTORS // len(starts)]]
            seen[name].append(vectors[np.isfinite(vectors).all(1)])
    return seen


def _harmless(matrix: Array, bias: Array, vectors: Array) -> Int8Weights | None:
    """Half of the vectors choose the weights, so that the error shows what new rows will meet."""
    if not (len(vectors) and np.isfinite(matrix).all() and np.isfinite(bias).all()):
        return None
    weights = calibrated(matrix, bias, vectors[::2])
    return weights if relative_error(matrix, bias, vectors, weights) <= LARGEST_ERROR else None


def _stems(node: Node) -> Iterator[str]:
    stem = f"{node.path}.int8".removeprefix(".")
    yield stem
    yield from (f"{stem}_{i}" for i in itertools.count(1))


def _parameter(name: str, array: Array) -> Parameter:
    parameter = Parameter(name, array.shape, Distribution("given"), frozen=True)
    return replace(parameter, dtype="int8") if array.dtype == np.int8 else parameter
