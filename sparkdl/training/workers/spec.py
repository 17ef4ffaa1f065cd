"""All that a worker is told before it starts. It is plain values, with no code and no weights."""

import importlib
import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from sparkdl import losses
from sparkdl._losses.traced import TracedLoss
from sparkdl.data import Field, ShardBuilder
from sparkdl.data.pairs import PairBuilder, PairField
from sparkdl.engine.layout import Layout
from sparkdl.engine.tables import fetched_tables, row_tables
from sparkdl.exchange import Buffers, Table
from sparkdl.graph import Graph
from sparkdl.graph.codec import decode, encode
from sparkdl.metrics import resolve
from sparkdl.model.state import State
from sparkdl.primitives.registered import REGISTRY, Registered
from sparkdl.training.objective import Measurement, Objective, Term

PARTS = ("training", "validation")


def modules_of(graph: Graph, used: Sequence[losses.Loss] = ()) -> tuple[str, ...]:
    """The modules that register the primitives and losses in use."""
    graphs = [graph, *(loss.graph for loss in used if isinstance(loss, TracedLoss))]
    primitives = [node.primitive for each in graphs for node in each.nodes]
    keys = {each.key for each in primitives if isinstance(each, Registered)}
    kinds = {kind for key, kind in REGISTRY.items() if key in keys or kind in map(type, used)}
    return tuple(sorted({kind.__module__ for kind in kinds}))


def buffers_of(graph: Graph, layout: Layout) -> Buffers:
    """Neighbouring dense parameters travel as one span, with the zeros that pad them."""
    ends = [*(layout.offsets[each.name] for each in layout.parameters[1:]), layout.size]
    spans = {
        x.name: (layout.offsets[x.name], end)
        for x, end in zip(layout.parameters, ends, strict=False)
    }

    def tables(names: Collection[str]) -> dict[str, Table]:
        named = [each for each in layout.parameters if each.name in names]
        return {x.name: Table(spans[x.name], x.shape[0], x.size // x.shape[0]) for x in named}

    in_rows = tables(row_tables(graph))
    dense: list[tuple[int, int]] = []
    for start, stop in (spans[x.name] for x in layout.trainable if x.name not in in_rows):
        dense.append((dense.pop()[0] if dense and dense[-1][1] == start else start, stop))
    fetched = tables(fetched_tables(graph))
    return Buffers(layout.dtype.name, layout.size, layout.changing, tuple(dense), in_rows, fetched)


@dataclass(frozen=True)
class WorkerSpec:
    """`fields` are the model's inputs, then the labels, then perhaps the row weights.
    The ranges of those whose numbers are `range_fields` are noted as the rows are read."""

    network: str
    dtype: str
    buffers: Buffers
    losses: tuple[dict[str, Any], ...]
    terms: tuple[tuple[slice, slice, float], ...]
    metrics: tuple[tuple[str, int, str], ...]
    modules: tuple[str, ...]
    fields: tuple[Field, ...]
    skip_invalid: bool
    shard_memory: int
    seed: int
    range_fields: tuple[int, ...] = ()
    bf16: bool = False

    @classmethod
    def of(
        cls, state: State, objective: Objective, fields: Sequence[Field], **rest: Any
    ) -> "WorkerSpec":
        graph = objective.graph_of(state)
        configs = tuple(map(losses.to_config, objective.losses))
        return cls(
            network=json.dumps(encode(graph)),
            dtype=state.description.dtype,
            buffers=buffers_of(graph, state.layout),
            losses=configs,
            terms=tuple(term[1:] for term in objective.terms),
            metrics=tuple((x.metric.name, x.output, x.task) for x in objective.metrics),
            modules=modules_of(state.graph, objective.losses),
            fields=tuple(fields),
            **rest,
        )

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for field in self.fields for name in field.columns))

    def open(self) -> tuple[Graph, Objective]:
        for module in self.modules:
            importlib.import_module(module)
        metrics = tuple(Measurement(resolve(name), i, task) for name, i, task in self.metrics)
        pairs = zip(self.losses, self.terms, strict=True)
        objective = Objective(
            tuple(Term(losses.from_config(x), *rest) for x, rest in pairs), metrics
        )
        return decode(Graph, json.loads(self.network), "network"), objective

    def builder(self, memory: int, spill_dirs: Sequence[str], ordered: bool) -> ShardBuilder:
        pairs = any(isinstance(field, PairField) for field in self.fields)
        return (PairBuilder if pairs else ShardBuilder)(
            self.fields,
            skip_invalid=self.skip_invalid,
            memory=memory,
            spill_dirs=spill_dirs,
            ordered=ordered,
            range_fields=self.range_fields,
        )
