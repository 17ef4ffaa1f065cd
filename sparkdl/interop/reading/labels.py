"""The label that scikit-learn's converter puts behind a classifier."""

from onnx import GraphProto, NodeProto, ValueInfoProto

from sparkdl.interop.reading.nodes import array_of, attributes_in


def take_label(graph: GraphProto) -> tuple[str, ...] | None:
    """Leaves the probabilities as the output, and gives the classes' names, unless those are the
    numbers from 0."""
    makers = {name: node for node in graph.node for name in node.output}
    stored = {tensor.name: tensor for tensor in graph.initializer}

    def maker(name: str) -> NodeProto:
        """Through what only changes a label's type or shape."""
        node = makers.pop(name, NodeProto())
        passes = node.op_type in ("Identity", "Cast", "Reshape") and node.input
        return maker(node.input[0]) if passes else node

    classes: list[object] = []
    outputs, best = [], []
    for output in graph.output:
        node = maker(output.name)
        if node.op_type == "ZipMap" and node.input:
            outputs.append(ValueInfoProto(name=node.input[0]))
        elif node.op_type == "ArrayFeatureExtractor" and not classes and len(node.input) == 2:
            table, choice = stored.get(node.input[0]), maker(node.input[1])
            if table is None or choice.op_type != "ArgMax" or not choice.input:
                return None
            if attributes_in(choice).get("axis") not in (1, -1):
                return None
            classes, best = array_of(table).ravel().tolist(), [ValueInfoProto(name=choice.input[0])]
        else:
            outputs.append(output)
    if classes:
        del graph.output[:]
        graph.output.extend(outputs or best)
    return None if classes == list(range(len(classes))) else tuple(map(str, classes))
