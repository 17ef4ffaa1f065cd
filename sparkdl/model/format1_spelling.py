"""Today's graph as format 1 spelled it, since the first release knew a run by a digest of that.

What format 1 could not express keeps today's spelling, and so matches no digest of that release.
"""

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from sparkdl.graph import Builder, Graph, Node, Size, Sizes, Value
from sparkdl.graph.codec import encode
from sparkdl.language import Tensor
from sparkdl.model.format1 import Activation
from sparkdl.primitives.elementwise import Cast, Constant, Elementwise
from sparkdl.primitives.movement import Expand, Permute, Reshape, Slice
from sparkdl.primitives.product import MatMul
from sparkdl.primitives.reductions import Reduce

_OPERATORS = {name: name for name in ("add", "sub", "mul", "div")}
_OPERATORS |= {"maximum": "max", "minimum": "min"}


class _Step(NamedTuple):
    """A node of format 1, with today's names for its values."""

    primitive: dict[str, Any]
    inputs: Sequence[str | None]
    outputs: Sequence[str]


def spelled(graph: Graph) -> dict[str, Any]:
    """As JSON."""
    values = graph.values()
    graph = _without_additions(graph, values)
    names: dict[str | None, str] = {}
    nodes: list[dict[str, Any]] = []
    start = 0
    while start < len(graph.nodes):
        count, steps = _next_steps(graph.nodes, start, values)
        for step in steps:
            outputs = [f"%{len(nodes)}.{i}" for i in range(len(step.outputs))]
            inputs = [names.get(name, name) for name in step.inputs]
            names.update(zip(step.outputs, outputs, strict=True))
            fields = {"primitive": step.primitive, "inputs": inputs, "outputs": outputs}
            nodes.append(encode(graph.nodes[start]) | fields)
        start += count
    whole = encode(replace(graph, nodes=(), outputs=tuple(names.get(x, x) for x in graph.outputs)))
    whole["inputs"] = [{k: v for k, v in x.items() if k != "fixed" or v} for x in whole["inputs"]]
    return {key: each for key, each in whole.items() if each is not None} | {"nodes": nodes}


def is_certain(graph: Graph) -> bool:
    """Whether the first release can have spelled this network in no other way than `spelled`.

    It read ONNX by other rules, kept the order in which a sum's axes were given, took the relu of
    ids as floats, and had one node for a subclass of SiLU, which now looks like x * x.sigmoid().
    """
    values = graph.values()
    for node in graph.nodes:
        match node.primitive:
            case Reduce("sum" | "mean", axes) if len(axes) > 1:
                return False
            case Elementwise("maximum") if values[node.outputs[0]].dtype == "int64":
                return False
            case Elementwise("mul") if node.kind != "SiLU":
                x, gate = (values[node.outputs[0]].operand(i) for i in range(2))
                if gate.primitive == Elementwise("sigmoid") and gate.operand() is x:
                    return False
    return any(each.init.kind != "given" for each in graph.parameters)


def _without_additions(graph: Graph, values: Mapping[str, Value]) -> Graph:
    """Without casts, and without the reshape that pins the size of what `chunk` cuts."""
    sources: dict[Any, Any] = {}
    widths: dict[str | None, int] = {}
    nodes = []
    for node, after in zip(graph.nodes, [*graph.nodes[1:], None], strict=False):
        inputs, primitive = tuple(sources.get(name, name) for name in node.inputs), node.primitive
        if width := after and _chunk_width(node, after, values):
            widths[node.outputs[0]] = width
        if width or isinstance(primitive, Cast):
            sources[node.outputs[0]] = inputs[0]
            continue
        if isinstance(primitive, Slice) and node.inputs[0] in widths:
            primitive = replace(primitive, stop=(primitive.start or 0) + widths[node.inputs[0]])
        nodes.append(replace(node, primitive=primitive, inputs=inputs))
    outputs = tuple(sources.get(name, name) for name in graph.outputs)
    return replace(graph, nodes=tuple(nodes), outputs=outputs)


def _chunk_width(node: Node, after: Node, values: Mapping[str, Value]) -> int | None:
    match node.primitive, after.primitive:
        case Reshape(sizes), Slice(axis, 0, stop, 1) if after.inputs == node.outputs:
            shape = values[node.outputs[0]].operand().shape
            if sizes == tuple(size if i == axis else 0 for i, size in enumerate(shape)):
                return stop
    return None


def _next_steps(
    nodes: Sequence[Node], start: int, values: Mapping[str, Value]
) -> tuple[int, list[_Step]]:
    """How many of the nodes from `start` go together, and what format 1 had for them."""
    for activation, template in _composites(nodes, start):
        run = nodes[start : start + len(template)]
        inputs = {name for node in run for name in node.inputs} - {x.outputs[0] for x in run}
        if len(inputs) == 1 and _wiring(run) == _wiring(template):
            return len(run), [_Step(_activation(activation), [*inputs], run[-1].outputs)]
    node, after = nodes[start], nodes[min(start + 1, len(nodes) - 1)]
    match node.primitive, after.primitive:
        case Permute((1, 0)), MatMul() if after.inputs[1:2] == node.outputs:
            operands = [after.inputs[0], *node.inputs, *after.inputs[2:]]
            return 2, [_Step({"op": "linear"}, operands, after.outputs)]
        case Expand(()), Expand(()) if node is not after and node.inputs == after.inputs[::-1]:
            return 2, [_Step({"op": "broadcast"}, node.inputs, node.outputs + after.outputs)]
        case Elementwise("neg"), _:
            factor = f"{node.outputs[0]} factor"
            return 1, [
                _Step({"op": "constant", "shape": [], "values": [-1.0]}, [], [factor]),
                _Step({"op": "binary", "operator": "mul"}, [*node.inputs, factor], node.outputs),
            ]
    # The results that are kept for the derivative had no names.
    outputs = node.outputs[: node.primitive.visible]
    return 1, [_Step(_primitive(node, values[node.outputs[0]]), node.inputs, outputs)]


def _primitive(node: Node, result: Value) -> dict[str, Any]:
    match node.primitive:
        case Constant(shape, numbers):
            return {"op": "constant", "shape": shape, "values": [*map(float, numbers)]}
        case Elementwise("relu" | "relu6" | "sigmoid" | "tanh" as function):
            return _activation(Activation(function))
        case Elementwise(function) if function in _OPERATORS:
            return {"op": "binary", "operator": _OPERATORS[function]}
        case Reduce("sum" | "mean" as kind, axes, keep):
            return {"op": "sum", "axes": axes, "keep": keep, "mean": kind == "mean"}
        case Reshape(sizes) if sizes:
            return {"op": "reshape", "shape": _reshaped(sizes, result.shape)}
    return dict(encode(node.primitive))


def _reshaped(sizes: Sizes, result: Sizes) -> list[int]:
    """A 0 stood for a batch axis that stays first, and a -1 for one that is named elsewhere."""
    stays = sizes[0] == 0 and isinstance(result[0], Size)
    shape = [0] * stays + [size or made for size, made in zip(sizes, result, strict=True)][stays:]
    if any(isinstance(size, Size) for size in shape):
        return [-1 if isinstance(size, Size) else size for size in result]
    return shape


def _activation(activation: Activation) -> dict[str, Any]:
    return {"op": "activation", **encode(activation)}


def _composites(nodes: Sequence[Node], start: int) -> Iterator[tuple[Activation, Sequence[Node]]]:
    """The activations that may begin at `start`, each with the nodes that it is made of today."""
    candidates = [Activation("gelu"), Activation("gelu_tanh")]
    if nodes[start].kind == "SiLU":  # elsewhere, x * x.sigmoid() was written out
        candidates.append(Activation("silu"))
    for node in nodes[start : start + len(_traced(Activation("leaky_relu")))]:
        if isinstance(node.primitive, Constant) and not node.primitive.shape:
            candidates.append(Activation("leaky_relu", float(node.primitive.values[0])))
    return ((each, _traced(each)) for each in candidates)


@functools.lru_cache(maxsize=64)
def _traced(activation: Activation) -> Sequence[Node]:
    builder = Builder()
    with builder.active():
        activation(Tensor(builder.given("x", "float", ())))
    return builder.nodes


def _wiring(nodes: Sequence[Node]) -> list[object]:
    places: dict[str | None, int] = {node.outputs[0]: i for i, node in enumerate(nodes)}
    return [(node.primitive, *map(places.get, node.inputs)) for node in nodes]
