"""Two models side by side as one, and one side of such a model by itself."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from sparkdl.graph import BATCH, Builder, Graph, Input, Node, Parameter
from sparkdl.language import Tensor
from sparkdl.model.encoding import Encoding
from sparkdl.model.state import Description, State, Tower

SIDES = ("query", "item")
KIND = "TwoTower"  # of the nodes that end the towers


def joined(query: State, item: State, ending: Callable[..., Sequence[Tensor]]) -> State:
    """`ending` makes the outputs from the two sides' own. A state that is given twice is shared."""
    if query.description.dtype != item.description.dtype:
        found = f"{query.description.dtype} and {item.description.dtype}"
        raise ValueError(f"two_tower: expected models of one dtype, got {found}")
    owners = {"query": query} if query is item else {"query": query, "item": item}
    parameters = [
        _renamed(each, [f"{x}.{name}" for x in sides for name in (each.name, *each.aliases)])
        for side, state in owners.items()
        for sides in [SIDES if query is item else [side]]
        for each in state.graph.parameters
    ]
    first = len(query.graph.inputs)
    parts = [(f"{side}.", state.description) for side, state in owners.items()]
    result = State(
        Description(
            _side_by_side([query, item], parameters, ending),
            query.description.dtype,
            vocabularies=(
                *query.description.vocabularies,
                *(replace(x, input=x.input + first) for x in item.description.vocabularies),
            ),
            centres=tuple(replace(x, mean=p + x.mean) for p, own in parts for x in own.centres),
            adapters=tuple(replace(x, weight=p + x.weight) for p, d in parts for x in d.adapters),
            encodings=_encodings([query.description, item.description]),
            towers=tuple(_tower(each.description) for each in (query, item)),
        )
    )
    arrays = {f"{side}.{k}": x for side, own in owners.items() for k, x in own.arrays().items()}
    result.load(arrays, strict=True)
    return result


def has_towers(graph: Graph) -> bool:
    ends = {name for x in graph.nodes if (x.path, x.kind) == ("", KIND) for name in x.outputs}
    return len(graph.outputs) == len(SIDES) and ends.issuperset(graph.outputs)


def side_of(state: State, side: str) -> State:
    """With the inputs, the names and the tokenizer that it would have alone."""
    whole, description, i = state.graph, state.description, SIDES.index(side)
    output, in_training = whole.outputs[i], (whole.training_outputs or whole.outputs)[i]
    nodes = whole.ending_at(output, in_training).nodes
    read = {name for node in nodes for name in node.inputs}
    inputs = [n for n, each in enumerate(whole.inputs) if each.name in read]
    names = {whole.inputs[n].name: f"%input{at}" for at, n in enumerate(inputs)}
    parameters = []
    for each in whole.parameters:
        own = [_within(x) for x in (each.name, *each.aliases) if x.startswith(f"{side}.")]
        if own:
            names[each.name] = own[0]
            parameters.append(_renamed(each, own))

    def moved(node: Node) -> Node:
        operands = tuple(x and names.get(x, x) for x in node.inputs)
        return replace(node, inputs=operands, path=_within(node.path))

    graph = Graph(
        tuple(replace(whole.inputs[n], name=names[whole.inputs[n].name]) for n in inputs),
        tuple(parameters),
        tuple(map(moved, nodes)),
        (output,),
        training_outputs=None if in_training == output else (in_training,),
    )
    tower = description.towers[i] if description.towers else Tower(len(inputs))
    vocabularies = [x for x in description.vocabularies if x.input in inputs]
    centres = [x for x in description.centres if x.mean in names]
    adapters = [x for x in description.adapters if x.weight in names]
    encodings = [x for n, x in enumerate(description.encodings) if n in inputs]
    part = State(
        Description(
            graph,
            description.dtype,
            vocabularies=tuple(replace(x, input=inputs.index(x.input)) for x in vocabularies),
            centres=tuple(replace(x, mean=names[x.mean]) for x in centres),
            adapters=tuple(replace(x, weight=names[x.weight]) for x in adapters),
            encodings=tuple(encodings) if any(encodings) else (),
            features=tuple(x for n, x in enumerate(description.features) if n in inputs),
            tokenizer=tower.tokenizer,
            origin=tower.origin,
        )
    )
    part.load({names[k]: x for k, x in state.arrays().items() if k in names}, strict=True)
    return part


def _side_by_side(
    states: Sequence[State], parameters: list[Parameter], ending: Callable[..., Sequence[Tensor]]
) -> Graph:
    builder = Builder(precision=states[0].description.dtype)
    given = {each.name: builder.given(each.name, each.dtype, each.shape) for each in parameters}
    given |= {alias: given[each.name] for each in parameters for alias in each.aliases}
    inputs, ends = list[Input](), []
    for side, graph in zip(SIDES, (each.graph for each in states), strict=True):
        if len(graph.outputs) != 1:
            raise ValueError(f"{side}: expected a model with one output, got {len(graph.outputs)}")
        values = {each.name: given[f"{side}.{each.name}"] for each in graph.parameters}
        for each in graph.inputs:
            inputs.append(replace(each, name=f"%input{len(inputs)}"))
            values[each.name] = builder.given(inputs[-1].name, each.dtype, (BATCH, *each.shape))
        paths = (".".join(filter(None, (side, node.path))) for node in graph.nodes)
        builder.replay([replace(x, path=next(paths)) for x in graph.nodes], values)
        ends.append([values[graph.in_mode(mode).outputs[0]] for mode in (False, True)])
    builder.layer = "", KIND
    with builder.active():
        modes = dict.fromkeys(zip(*ends, strict=True))
        outputs = [tuple(x._value().name for x in ending(*map(Tensor, mode))) for mode in modes]
    return Graph(
        tuple(inputs), tuple(parameters), tuple(builder.nodes), outputs[0], True, *outputs[1:]
    )


def _encodings(sides: Sequence[Description]) -> tuple[Encoding | None, ...]:
    found = tuple(x for each in sides for x in each.encodings or [None] * len(each.graph.inputs))
    return found if any(found) else ()


def _tower(description: Description) -> Tower:
    return Tower(len(description.graph.inputs), description.tokenizer, description.origin)


def _renamed(parameter: Parameter, names: Sequence[str]) -> Parameter:
    return replace(parameter, name=names[0], aliases=tuple(names[1:]))


def _within(path: str) -> str:
    return path.partition(".")[2]
