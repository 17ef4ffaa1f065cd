"""What a model's ids mean, which ONNX has no field for: JSON under one key of its metadata.

None of it changes what the graph computes from given arrays.
"""

import json
from dataclasses import dataclass, replace

from onnx import ModelProto

from sparkdl.graph import Graph, Node
from sparkdl.graph.codec import decode, encode
from sparkdl.model.state import Description, Vocabulary
from sparkdl.primitives.embedding import Embedding, EmbeddingBag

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


def attach(model: ModelProto, description: Description) -> None:
    sparse = {each.name for each in description.graph.parameters if each.sparse}
    tables = dict.fromkeys(
        _Table(str(node.inputs[1]), lookup.padding, lookup.categorical, node.inputs[1] in sparse)
        for node in description.graph.nodes
        if isinstance(lookup := node.primitive, Embedding | EmbeddingBag)
    )
    meanings = _Meanings(description.class_names, description.vocabularies, tuple(tables))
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
        graph=_with_tables(description.graph, {table.name: table for table in meanings.tables}),
        class_names=meanings.class_names,
        vocabularies=meanings.vocabularies,
    )


def _with_tables(graph: Graph, tables: dict[str, _Table]) -> Graph:
    def with_options(node: Node) -> Node:
        if isinstance(node.primitive, Embedding) and (table := tables.get(str(node.inputs[1]))):
            return replace(node, primitive=Embedding(table.padding, table.categorical))
        return node

    sparse = {name for name, table in tables.items() if table.sparse}
    parameters = tuple(replace(each, sparse=each.name in sparse) for each in graph.parameters)
    return replace(graph, nodes=tuple(map(with_options, graph.nodes)), parameters=parameters)
