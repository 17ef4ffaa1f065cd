"""Looking ids up in tables that are elsewhere, by fetching the rows that a batch needs."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np

from sparkdl.graph import Array, Emitter, Node, Primitive, View
from sparkdl.graph.primitive import needed
from sparkdl.primitives.embedding import TableLookup, distinct

# For each table's name and sorted, distinct indices, it fills an array with those rows.
Fetch = Callable[[Sequence[tuple[str, Array, Array]]], None]


def fetching(nodes: list[Node], tables: Collection[str], fetch: Fetch) -> list[Node]:
    """A fetch is a wait, so the lookups whose ids need no heavy work come first and share one."""
    lookups = [x for x in nodes if isinstance(x.primitive, TableLookup) and x.inputs[1] in tables]
    early = [x for x in lookups if not any(map(_is_heavy, needed(nodes, [str(x.inputs[0])])))]
    first = needed(nodes, [str(x.inputs[0]) for x in early])
    moved, late = {x.outputs for x in (*first, *early)}, {x.outputs for x in lookups}
    rest = [x for x in nodes if x.outputs not in moved]
    return [
        *first,
        *([_joined(early, fetch)] if early else []),
        *(_joined([x], fetch) if x.outputs in late else x for x in rest),
    ]


def _is_heavy(node: Node) -> bool:
    """A product may not be parted from its epilogue."""
    return node.primitive.takes_epilogue or isinstance(node.primitive, TableLookup)


def _joined(lookups: Sequence[Node], fetch: Fetch) -> Node:
    inputs = tuple(name for node in lookups for name in node.inputs)
    outputs = tuple(name for node in lookups for name in node.outputs)
    return Node(_Fetched(tuple(lookups), fetch), inputs, outputs, lookups[0].path, lookups[0].kind)


@dataclass(frozen=True)
class _Fetched(Primitive):
    """The `lookups`, whose operands and results it has in turn. It reads none of their tables."""

    lookups: tuple[Node, ...]
    fetch: Fetch

    def lower(self, emit: Emitter, *operands: View) -> Sequence[View | None]:
        lookups = [x.primitive for x in self.lookups if isinstance(x.primitive, TableLookup)]
        bags, rows = [], []
        for i, lookup in enumerate(lookups):
            ids, (count, width) = operands[2 * i], operands[2 * i + 1].shape
            emit.layer = self.lookups[i].layer
            bags.append(lookup.checked_bags(emit, ids, count))
            rows.append(emit.new((min(count, ids.size), width)))
        places = [emit.new(each.shape, dtype=np.int64) for each in bags]
        sizes = [table.shape[0] for table in operands[1::2]]
        skipped = [each.padding if each.pooling else None for each in lookups]
        emit.call(self._fill, bags=bags, places=places, rows=rows, sizes=sizes, skipped=skipped)
        return [
            view
            for i, lookup in enumerate(lookups)
            for view in lookup.look_up(emit, places[i], rows[i], None, first_result=2 * i)
        ]

    def _fill(
        self,
        bags: list[Array],
        places: list[Array],
        rows: list[Array],
        sizes: list[int],
        skipped: list[int | None],
    ) -> None:
        """An id that a bag leaves out gets the place -1, which the kernel passes over."""
        wanted = []
        for i, node in enumerate(self.lookups):
            indices, numbers = distinct(bags[i].ravel(), sizes[i])
            places[i][...] = numbers.reshape(bags[i].shape)
            if skipped[i] is not None:
                places[i][bags[i] == skipped[i]] = -1
            wanted.append((str(node.inputs[1]), indices, rows[i][: len(indices)]))
        self.fetch(wanted)
