"""Low-rank adaptation (Hu et al., 2021): a Linear's weight W stands for W + scale * B @ A.

The rewrite is of the graph, so it does not matter what wrote the network.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from sparkdl import _checks
from sparkdl.graph import BATCH, Array, Builder, Distribution, Graph, Node, Parameter, Value
from sparkdl.graph.primitive import needed
from sparkdl.language import Tensor
from sparkdl.model.model import Model, from_state, state_of
from sparkdl.model.state import Adapter, State
from sparkdl.primitives.convolution import Convolution, TransposedConvolution
from sparkdl.primitives.elementwise import Elementwise
from sparkdl.primitives.int8 import NO_EXPORT, SCORES_ONLY
from sparkdl.primitives.movement import Permute
from sparkdl.primitives.product import MatMul

_Readers = Mapping[str, Sequence[Node]]


def lora(model: Model, rank: int = 8, alpha: float = 16, *, seed: int = 0) -> Model:
    """A copy in which only the head trains, and a pair of matrices of `rank` beside each other
    Linear. Their product is scaled by `alpha / rank` and starts at zero."""
    state, rank = state_of(model), _checks.integer("rank", rank)
    scale, seed = _checks.number("alpha", alpha, above=0) / rank, _checks.random_seed(seed)
    graph, origin = state.graph, state.description.origin
    if graph.quantized:
        raise ValueError(f"model: {SCORES_ONLY}")
    if state.description.adapters:
        raise ValueError("model: it has adapters already")
    readers = defaultdict(list)
    for node in graph.nodes:
        for name in node.reads:
            readers[name].append(node)
    head = origin.head if origin else _head(graph)
    frozen = graph.with_frozen([""], True).with_frozen(head, False)
    adapters, parameters = [], list(frozen.parameters)
    for each in frozen.parameters:
        matrix = each.frozen and len(each.shape) == 2 and not each.statistic
        if matrix and _only_multiplies(each.name, readers):
            as_stored = all(isinstance(x.primitive, MatMul) for x in readers[each.name])
            right = as_stored and all(x.inputs[1] == each.name for x in readers[each.name])
            adapters.append(Adapter(each.name, scale, transposed=right))
            parameters += _factors(adapters[-1], each, rank)
    if not adapters:
        raise ValueError("model: expected Linear layers before its head, to put adapters beside")
    graph = _rewritten(replace(frozen, parameters=tuple(parameters)), adapters)
    adapted = State(replace(state.description, graph=graph, adapters=tuple(adapters)))
    adapted.initialise(seed)
    adapted.description = replace(adapted.description, centres=state.description.centres)
    with model._lock:
        adapted.load(state.arrays(), strict=False)
    return from_state(adapted)


def merged(state: State) -> State:
    """The network from before `lora`, with each adapter added to its weight."""
    graph, adapters = state.graph, state.description.adapters
    if not adapters:
        return state
    gone = {name for each in adapters for name in (each.down, each.up)}
    nodes, same = [], dict[str, str]()
    for node in graph.nodes:  # an adapter's branch ends where it is added to what was there
        if gone.isdisjoint(node.reads):
            nodes.append(replace(node, inputs=tuple(x and same.get(x, x) for x in node.inputs)))
        elif node.primitive == Elementwise("add"):
            same[node.outputs[0]] = same.get(node.reads[0], node.reads[0])
        else:
            gone.update(node.outputs)
    outputs, in_training = (
        tuple(same.get(x, x) for x in names)
        for names in (graph.outputs, graph.training_outputs or ())
    )
    parameters = tuple(each for each in graph.parameters if each.name not in gone)
    graph = replace(
        graph,
        parameters=parameters,
        nodes=tuple(nodes),
        outputs=outputs,
        training_outputs=in_training or None,
    )
    result, arrays = State(replace(state.description, graph=graph, adapters=())), state.arrays()
    result.load(arrays, strict=False)
    for each in adapters:
        result.arrays()[each.weight] += _change(each, arrays)
    return result


def merged_state_dict(model: Model) -> dict[str, Array]:
    if state_of(model).graph.quantized:
        raise ValueError(NO_EXPORT)
    state, arrays = state_of(model), model.state_dict()
    aliases = {each.name: each.aliases for each in state.graph.parameters}
    for each in state.description.adapters:
        change = _change(each, arrays)
        for name in each.weight, *aliases[each.weight]:
            arrays[name] += change
        del arrays[each.down], arrays[each.up]
    return arrays


def _change(adapter: Adapter, arrays: Mapping[str, Array]) -> Array:
    change: Array = adapter.scale * arrays[adapter.up] @ arrays[adapter.down]
    return change.T if adapter.transposed else change


def _only_multiplies(name: str, readers: _Readers) -> bool:
    """Whether it is a factor of products and nothing else, unlike a weight tied to a table."""

    def multiplies(node: Node) -> bool:
        if isinstance(node.primitive, MatMul):
            return name not in node.inputs[2:]
        return node.primitive.only_moves and _only_multiplies(node.outputs[0], readers)

    return bool(readers[name]) and all(map(multiplies, readers[name]))


def _head(graph: Graph) -> list[str]:
    """The parameters of the last products and convolutions, and of element-wise work after them."""
    held = {x.name: {x.name} for x in graph.parameters if not x.statistic}
    of_rows = {each.name for each in graph.inputs}
    for node in graph.nodes:  # `held` gets the parameters behind each value that has no rows
        if of_rows.isdisjoint(node.reads):
            held |= dict.fromkeys(node.outputs, _behind(node, held))
        else:
            of_rows.update(node.outputs)
    head, body, early = set[str](), set[str](), set[str]()
    for node in reversed([node for node in graph.nodes if node.outputs[0] in of_rows]):
        own, last = _behind(node, held), early.isdisjoint(node.outputs)
        light = isinstance(node.primitive, Elementwise)
        product = isinstance(node.primitive, MatMul | Convolution | TransposedConvolution)
        (head if last and (light or product) else body).update(own)
        if not last or (own and not light):
            early.update(node.reads)
    return sorted(head - body)


def _behind(node: Node, held: Mapping[str, Collection[str]]) -> set[str]:
    return {parameter for name in node.reads for parameter in held.get(name, ())}


def _factors(adapter: Adapter, weight: Parameter, rank: int) -> list[Parameter]:
    outputs, inputs = weight.shape[::-1] if adapter.transposed else weight.shape
    bound = 1 / math.sqrt(inputs)
    return [
        Parameter(adapter.down, (rank, inputs), Distribution("uniform", -bound, bound)),
        Parameter(adapter.up, (outputs, rank), Distribution("constant")),
    ]


def _rewritten(graph: Graph, adapters: Sequence[Adapter]) -> Graph:
    """A plain Linear gets two thin products beside it, so the gradient of its whole weight is never
    formed. A weight that is read in another way, such as in slices, has its adapter added first."""
    builder = Builder()
    values = {x.name: builder.given(x.name, x.dtype, (BATCH, *x.shape)) for x in graph.inputs}
    values |= {x.name: builder.given(x.name, "float", x.shape) for x in graph.parameters}
    factors: dict[Value, tuple[Tensor, Tensor, float]] = {}  # of (inputs, outputs) matrices
    plain: dict[Value, Tensor] = {}
    with builder.active():
        for each in adapters:
            builder.layer = each.weight.rpartition(".")[0], "Linear"
            weight, down, up = (Tensor(values[x]) for x in (each.weight, each.down, each.up))
            change = up @ down * each.scale
            total = (weight + (change.T if each.transposed else change))._value()
            values[each.weight], factors[total] = total, (down, up, each.scale)
            plain[total] = weight if each.transposed else weight.T
        as_stored = {values[each.weight] for each in adapters if each.transposed}
        for node in graph.nodes:
            matrix = values[node.inputs[1] or ""] if isinstance(node.primitive, MatMul) else None
            turned = matrix is not None and matrix.primitive == Permute((1, 0))
            found = matrix.operand() if matrix and turned else matrix
            if found not in factors or turned == (found in as_stored):
                builder.replay([node], values)
                continue
            assert found
            builder.layer = node.path, node.kind
            x, _, *bias = (values[name] if name else None for name in node.inputs)
            assert x
            (y,) = builder.add(MatMul(), [x, plain[found]._value(), *bias])
            down, up, scale = factors[found]
            values[node.outputs[0]] = (Tensor(y) + Tensor(x) @ down.T * scale @ up.T)._value()
    outputs = tuple(values[name].name for name in graph.outputs)
    in_training = graph.training_outputs and tuple(values[x].name for x in graph.training_outputs)
    nodes = tuple(needed(builder.nodes, [*outputs, *(in_training or ())]))
    return replace(graph, nodes=nodes, outputs=outputs, training_outputs=in_training)
