"""What a model's ids mean, which ONNX has no field for: JSON under one key of its metadata.

None of it changes what the graph computes from given arrays.
"""

import json
from dataclasses import dataclass, replace

from onnx import ModelProto

from sparkdl.graph import Graph, Node, Parameter
from sparkdl.graph.codec import decode, encode
from sparkdl.model.state import Description, Vocabulary
from sparkdl.primitives.embedding import Embedding, EmbeddingBag
from sparkdl.primitives.indexing import Take

PRODUCER = KEY = "sparkdl"


@dataclass(frozen=True)
class _Table:
    """An embedding's options, which say how its column is read and how its rows are trained."""

    name: str
    padding: int | None
    categorical: bool
    sparse: bool


@dataclass(frozen=True)
class _Meanings:
    class_names: tuple[str, ...] | None = None
    vocabularies: tuple[Vocabulary, ...] = ()
    tables: tuple[_Table, ...] = ()
    buffers: tuple[str, ...] = ()


def attach(model: ModelProto, description: Description) -> None:
    sparse = {each.name for each in description.graph.parameters if each.sparse}
    tables = dict.fromkeys(
        _Table(str(node.inputs[1]), lookup.padding, lookup.categorical, node.inputs[1] in sparse)
        for node in description.graph.nodes
        if isinstance(lookup := node.primitive, Embedding | EmbeddingBag)
    )
    buffers = tuple(p.name for p in description.graph.parameters if p.statistic and p.frozen)
    meanings = _Meanings(description.class_names, description.vocabularies, tuple(tables), buffers)
    model.producer_name = PRODUCER
    model.metadata_props.add(key=KEY, value=json.dumps(encode(meanings)))


def restored(model: ModelProto, description: Description) -> Description:
    text = next((entry.value for entry in model.metadata_props if entry.key == KEY), None)
    if text is None:
        if model.producer_name == PRODUCER:  # metadata comes last, so a cut can take just that
            raise ValueError(f"it is truncated, or has lost its {KEY!r} metadata")
        return description
    try:
        meanings = decode(_Meanings, json.loads(text), KEY)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"its {KEY!r} metadata is damaged: {error}") from None
    return replace(
        description,
        graph=_with_options(description.graph, meanings),
        class_names=meanings.class_names,
        vocabularies=meanings.vocabularies,
    )


def _with_options(graph: Graph, meanings: _Meanings) -> Graph:
    tables = {table.name: table for table in meanings.tables}

    def lookup(node: Node) -> Node:
        """A Gather that was no embedding takes negative indices again."""
        if table := tables.get(str(node.inputs[1])):
            return replace(node, primitive=Embedding(table.padding, table.categorical))
        return replace(node, primitive=Take(0), inputs=node.inputs[::-1], outputs=node.outputs[:1])

    def parameter(each: Parameter) -> Parameter:
        if each.name in meanings.buffers:
            return replace(each, statistic=True, frozen=True)
        return replace(each, sparse=each.name in tables and tables[each.name].sparse)

    nodes = (lookup(x) if isinstance(x.primitive, Embedding) else x for x in graph.nodes)
    return replace(graph, nodes=tuple(nodes), parameters=tuple(map(parameter, graph.parameters)))
