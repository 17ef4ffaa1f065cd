"""An imported classifier often ends in a softmax or a sigmoid, which a loss of logits would then
apply a second time. Such a loss is given what comes before."""

from collections.abc import Mapping
from dataclasses import replace

from sparkdl.graph import Graph, Value
from sparkdl.language import Tensor, apply, joining, making
from sparkdl.model.state import Description, State
from sparkdl.primitives.elementwise import Constant, Elementwise
from sparkdl.primitives.movement import Concatenate
from sparkdl.primitives.normalization import Softmax

_ENDINGS = {"classes": "a Softmax", "binary": "a Sigmoid"}
_LOSSES = {"classes": "cross_entropy", "binary": "bce_with_logits"}


def gives_probabilities(graph: Graph) -> bool:
    values = graph.values()
    with values[graph.outputs[0]].builder.active():
        return any(_logits(values[name]) for name in graph.outputs)


def on_logits(description: Description, tasks: Mapping[int, str]) -> Graph:
    """The graph for losses that take these outputs as logits, of "classes" or "binary"."""
    graph = description.graph
    if not description.probabilities:
        return graph
    values = graph.values()
    outputs, builder = [values[name] for name in graph.outputs], values[graph.outputs[0]].builder
    with builder.active():
        for i, task in tasks.items():
            if task in _ENDINGS and (found := _logits(outputs[i])):
                if found[0] != task:
                    raise ValueError(
                        f'loss: expected "{_LOSSES[found[0]]}" for output {i}, since it ends in '
                        f"{_ENDINGS[found[0]]}"
                    )
                outputs[i] = found[1]._value()
    return replace(graph, nodes=tuple(builder.nodes)).ending_at(*(x.name for x in outputs))


def as_classifier(state: State) -> State:
    """The same weights, with logits as the one output."""
    if not state.description.probabilities:
        return state
    task = "binary" if state.output_shapes[0] in ((), (1,)) else "classes"
    result = State(replace(state.description, graph=on_logits(state.description, {0: task})))
    result.weights = state.weights
    return result


def _logits(y: Value) -> tuple[str, Tensor] | None:
    """What they are of, and the logits. Those of classes are log probabilities, which suit
    `NLLLoss` too."""
    y.builder.layer = (y.node.path, y.node.kind) if y.node else ("", "")
    match y.primitive:
        case Softmax(axis, log=False):
            return "classes", Tensor(y.operand()).log_softmax(axis)
        case Elementwise("sigmoid"):
            return "binary", Tensor(y.operand())
        case Concatenate(axis) if _is_no_and_yes(y, axis):
            z = Tensor(y.operand(1).operand())
            return "classes", joining.cat([making.zeros_like(z), z], axis).log_softmax(axis)
    moved = y.primitive and y.primitive.only_moves and len(y.operands) == 1
    if y.primitive and moved and (found := _logits(y.operand())):
        return found[0], apply(y.primitive, found[1])
    return None


def _is_no_and_yes(y: Value, axis: int) -> bool:
    """[1 - p, p] for a sigmoid p, which is how scikit-learn gives two classes."""
    no, yes = y.operand(0), y.operand(-1)
    return (
        (y.shape[axis], yes.primitive) == (2, Elementwise("sigmoid"))
        and no.primitive == Elementwise("sub")
        and no.operand(1) is yes
        and isinstance(one := no.operand(0).primitive, Constant)
        and one.values == (1,)
    )
