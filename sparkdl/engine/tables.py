"""The tables whose gradient is made and sent as the rows that a batch touched."""

from collections.abc import Collection

from sparkdl.graph import Graph, Node, Parameter
from sparkdl.primitives.attention import Attention
from sparkdl.primitives.elementwise import Dropout, Random
from sparkdl.primitives.embedding import TableLookup

# A smaller table is cleared and added up whole sooner than its rows are sorted out.
FEWEST_ROWS, FEWEST_WEIGHTS = 2**12, 2**20

_DRAWING = (Random, Dropout, Attention)  # random numbers, in training


def row_tables(graph: Graph) -> list[str]:
    """The sparse tables, and the large ones that only lookups read. Those are still updated whole,
    so they train as if their gradient had been."""
    others = _other_readers(graph)
    trainable = [each for each in graph.parameters if each.trainable]
    return [x.name for x in trainable if x.sparse or (_is_large(x) and x.name not in others)]


def require_lookups_alone(graph: Graph) -> None:
    others = _other_readers(graph)
    for each in graph.parameters:
        if each.sparse and each.trainable and each.name in others:
            raise ValueError(
                f"{others[each.name].layer}: expected the sparse table {each.name} to be used by "
                "embeddings alone; make it with sparse=False"
            )


def _other_readers(graph: Graph) -> dict[str, Node]:
    nodes = graph.in_mode(training=True).nodes
    return {x: n for n in nodes[::-1] if not isinstance(n.primitive, TableLookup) for x in n.reads}


def _is_large(table: Parameter) -> bool:
    return len(table.shape) == 2 and table.shape[0] >= FEWEST_ROWS and table.size >= FEWEST_WEIGHTS


def lookups_of(graph: Graph, tables: Collection[str]) -> tuple[list[str], Graph] | None:
    """The table of each lookup that training makes in `tables`, and the graph whose outputs are
    their ids. None unless those follow from the inputs alone, and so are known before a step."""
    graph = graph.in_mode(training=True)
    nodes = [x for x in graph.nodes if isinstance(x.primitive, TableLookup)]
    pairs = [(str(x.inputs[0]), str(x.inputs[1])) for x in nodes if x.inputs[1] in tables]
    part = graph.ending_at(*(ids for ids, _ in pairs))
    changing = {each.name for each in graph.parameters if not each.frozen}
    for node in part.nodes:
        if changing.intersection(node.reads) or isinstance(node.primitive, _DRAWING):
            return None
    return ([table for _, table in pairs], part) if pairs else None
