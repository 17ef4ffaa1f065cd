"""The part of a model that ends at one of its layers."""

from dataclasses import replace

from sparkdl import _checks
from sparkdl.graph import BATCH, Graph, Node, Size
from sparkdl.graph.primitive import needed
from sparkdl.model.state import State
from sparkdl.model.towers import SIDES, has_towers, side_of


def extracted(state: State, path: str) -> State:
    whole, description = state.graph, state.description
    if path in SIDES and has_towers(whole):
        return side_of(state, path)
    outputs, in_training = (_results(whole.in_mode(mode), path) for mode in (False, True))
    nodes = tuple(needed(whole.nodes, [*outputs, *in_training]))
    read = {name for node in nodes for name in node.inputs}
    graph = Graph(
        whole.inputs,
        tuple(each for each in whole.parameters if each.name in read),
        nodes,
        outputs,
        returns_tuple=len(outputs) > 1,
        training_outputs=None if in_training == outputs else in_training,
    )
    graph.validate()
    part = State(
        replace(
            description,
            graph=graph,
            class_names=description.class_names if outputs == whole.outputs else None,
            target=description.target if outputs == whole.outputs else None,
            centres=tuple(each for each in description.centres if each.mean in read),
            origin=None,
            adapters=tuple(each for each in description.adapters if each.weight in read),
        )
    )
    part.load(state.arrays(), strict=False)
    return part


def _results(graph: Graph, path: str) -> tuple[str, ...]:
    """What the layer makes of the rows, and the rest of the network goes on with."""
    if not path:
        return graph.outputs

    def inside(node: Node) -> bool:
        return f"{node.path}.".startswith(f"{path}.")

    values = graph.values()
    wanted = {*graph.outputs, *(x for node in graph.nodes if not inside(node) for x in node.reads)}
    made = [name for node in filter(inside, graph.nodes) for name in node.outputs if name in wanted]
    results = [name for name in made if any(isinstance(n, Size) for n in values[name].shape)]
    if not results:
        layers = [node.path for node in graph.nodes if node.path]
        hint = _checks.nearest(path, layers) or "; summary() lists them"
        raise ValueError(
            f"expected the path of a layer that computes something, got {path!r}{hint}"
        )
    for name in results:
        if values[name].shape[0] != BATCH:
            raise ValueError(
                f"{path}: expected an output with the batch on its first axis, "
                f"got {values[name].shape}"
            )
    return tuple(results)
