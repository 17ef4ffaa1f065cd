"""The tables of which only the rows that a batch touches travel."""

from sparkdl.graph import Graph, Node, Parameter
from sparkdl.primitives.embedding import TableLookup

# A smaller table is cleared and added up whole sooner than its rows are sorted out.
FEWEST_ROWS, FEWEST_WEIGHTS = 2**12, 2**20


def row_tables(graph: Graph) -> list[str]:
    """Those whose gradient is made as rows: the sparse tables, and the large ones that only lookups
    read. Those are still updated whole, so they train as if their gradient had been."""
    others = _other_readers(graph.in_mode(training=True))
    trainable = [each for each in graph.parameters if each.trainable]
    return [x.name for x in trainable if x.sparse or (_is_large(x) and x.name not in others)]


def fetched_tables(graph: Graph) -> list[str]:
    """Those that a worker need not hold: the sparse or `row_tables` that only lookups read."""
    whole = {*_other_readers(graph), *graph.outputs, *(graph.training_outputs or ())}
    in_rows = set(row_tables(graph))
    tables = [each.name for each in graph.parameters if each.sparse or each.name in in_rows]
    return [name for name in tables if name not in whole]


def require_lookups_alone(graph: Graph) -> None:
    others = _other_readers(graph.in_mode(training=True))
    for each in graph.parameters:
        if each.sparse and each.trainable and each.name in others:
            raise ValueError(
                f"{others[each.name].layer}: expected the sparse table {each.name} to be used by "
                "embeddings alone; make it with sparse=False"
            )


def _other_readers(graph: Graph) -> dict[str, Node]:
    nodes = graph.nodes[::-1]
    return {x: n for n in nodes if not isinstance(n.primitive, TableLookup) for x in n.reads}


def _is_large(table: Parameter) -> bool:
    return len(table.shape) == 2 and table.shape[0] >= FEWEST_ROWS and table.size >= FEWEST_WEIGHTS
