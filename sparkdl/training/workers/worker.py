"""A worker: a shard and the kernels. Each answer depends on the request and the weights alone."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from sparkdl.data import Shard
from sparkdl.data.pairs import PairShard
from sparkdl.engine.compiler import BoundGraph
from sparkdl.engine.layout import Layout
from sparkdl.engine.plan import Step
from sparkdl.engine.runner import Runner
from sparkdl.exchange import Message, SparseRows
from sparkdl.graph import Array
from sparkdl.training.retrieval import PairSample
from sparkdl.training.workers.batches import rows_taken
from sparkdl.training.workers.moments import moments_of, pooled
from sparkdl.training.workers.spec import WorkerSpec, foreseen_lookups, tables_of

ROWS_AT_ONCE = 64  # outside training, where the batch's size changes no result
_MEASURED_AT_ONCE = 2**20  # values, so that wide rows come few at a time


class Answer(NamedTuple):
    """With `gradient`, the worker's gradient buffer and `rows` are to be added to the sum."""

    message: Message
    gradient: bool = False
    rows: dict[int, SparseRows] | None = None


class Worker:
    """`shards` are its training rows, and its validation rows if there are any."""

    def __init__(
        self,
        spec: WorkerSpec,
        rank: int,
        shards: Sequence[Shard],
        weights: Array,
        gradient: Array,
        threads: int,
    ) -> None:
        graph, self._objective = spec.open()
        layout = Layout(graph.parameters, spec.dtype)
        self._runner = Runner(
            BoundGraph(graph, layout, weights, gradient), threads, self._objective
        )
        self._tables = tables_of(graph, layout)
        if foreseen := foreseen_lookups(graph):
            self._looked_up, ids = foreseen
            self._ids = Runner(BoundGraph(ids, layout, weights, None), threads)
        self._fields, self._seed = spec.fields, spec.seed
        self._weighted = self._fields[-1].role == "weight"
        self._rank, self._shards = rank, shards
        self._sizes: Sequence[int] = ()

    def answer(self, request: Message) -> Answer:
        arguments = dict(request.note)
        return _HANDLERS[arguments.pop("do")](self, **arguments)

    def _greet(self) -> Answer:
        workspace = self._runner.workspace
        figures = ("rows", "digest", "skipped", "first_skip", "weightless", "cut")
        shards = [{name: getattr(shard, name) for name in figures} for shard in self._shards]
        return Answer(Message({"shards": shards, "arithmetic": workspace.instruction_set}))

    def _meet(self, sizes: Sequence[int]) -> Answer:
        self._sizes = sizes
        return Answer(Message({}))

    def _ranges(self) -> Answer:
        return Answer(Message({}, {str(i): each for i, each in self._shards[0].ranges.items()}))

    def _weigh(self, epoch: int, start: int, stop: int) -> Answer:
        """Each loss's denominator over this worker's part of a batch."""
        plan = self._training_batch(epoch, start, stop)
        if plan is None:
            return Answer(Message({}))
        return Answer(Message({}, {"tally": np.array(self._objective.denominators(plan))}))

    def _foresee(self, epoch: int, start: int, stop: int) -> Answer:
        """The rows of each large table that this worker's part of a batch will look up."""
        batch = self._training_batch(epoch, start, stop)
        if batch is None:
            return Answer(Message({}))
        plan = self._ids.inference([each.shape for each in batch.inputs])
        for place, array in zip(plan.inputs, batch.inputs, strict=True):
            np.copyto(place, array)
        plan.run()
        rows: dict[str, Array] = {}
        for name, ids in zip(self._looked_up, plan.outputs, strict=True):
            rows[name] = np.union1d(rows.get(name, ids), ids)
        return Answer(Message({}, rows))

    def _step(self, step: int, epoch: int, start: int, stop: int, factors: Any) -> Answer:
        began = time.perf_counter()
        plan = self._training_batch(epoch, start, stop)
        if plan is None:
            return Answer(Message({"seconds": [0, 0]}))
        filled = time.perf_counter()
        plan.key[0] = _key(self._seed, step, self._rank)
        if len(factors) > 1:
            plan.factors[:] = factors
        plan.run()
        tally = self._objective.sums(plan).ravel()
        if plan.statistics:
            tally = np.concatenate([tally, plan.moments()])
        rows = {self._tables[name]: touched for name, touched in plan.rows().items()}
        note = {"seconds": [filled - began, time.perf_counter() - filled]}
        return Answer(Message(note, {"tally": tally}), True, rows)

    def _evaluate(self, part: int, rows_at_once: int, ranked_rows: int = 0) -> Answer:
        shard, objective = self._shards[part], self._objective
        sums = np.zeros((len(objective.losses), 2))
        states: list[Array] = []
        pairs = PairSample(ranked_rows)
        for start in range(0, shard.rows, rows_at_once):
            plan = self._batch(shard, start, min(start + rows_at_once, shard.rows), None)
            plan.key[0] = _key(self._seed, part, self._rank, start)
            plan.run()
            sums += objective.sums(plan)
            if ranked_rows:
                pairs.add(plan.targets[0], plan.outputs)
            else:
                measured = objective.measure(plan.outputs, plan.targets, plan.weight)
                states = objective.merge(states, measured)
        arrays = {str(i): state for i, state in enumerate(states)} | pairs.arrays()
        return Answer(Message({}, {"tally": sums} | arrays))

    def _pairs(self, queries: Sequence[int]) -> Answer:
        shard = self._shards[0]
        assert isinstance(shard, PairShard)
        return Answer(Message({}, {"pairs": shard.pairs_of(np.array(queries))}))

    def _measure(self, value: str) -> Answer:
        """The moments, by channel, of one of the graph's values over the training rows."""
        graph, shard = self._runner.bound.graph.ending_at(value), self._shards[0]
        runner = Runner(replace(self._runner.bound, graph=graph), self._runner.workspace.threads)
        shapes = graph.shapes(rows=1)
        computed = [math.prod(shapes[name]) for node in graph.nodes for name in node.outputs]
        widest = max(field.size for field in self._fields)
        at_once = min(max(1, _MEASURED_AT_ONCE // max([widest, *computed])), 4 * ROWS_AT_ONCE)
        moments = None
        for start in range(0, shard.rows, at_once):
            rows = min(at_once, shard.rows - start)
            plan = runner.inference([(rows, *each.shape) for each in graph.inputs])
            rest = [np.empty((rows, *f.shape), f.dtype) for f in self._fields[len(plan.inputs) :]]
            shard.fill([*plan.inputs, *rest], start, start + rows)
            plan.run()
            own = moments_of(plan.outputs[0], rest[-1] if self._weighted else None)
            moments = pooled(moments, own)
        return Answer(Message({}, {} if moments is None else {"moments": moments}))

    def _training_batch(self, epoch: int, start: int, stop: int) -> Step | None:
        first, end = (rows_taken(self._sizes, self._rank, at) for at in (start, stop))
        order = (self._seed, epoch, self._rank)
        return self._batch(self._shards[0], first, end, order) if end > first else None

    def _batch(self, shard: Shard, start: int, stop: int, order: tuple[int, ...] | None) -> Step:
        training = order is not None
        plan = self._runner.step(stop - start, self._weighted, training)
        shard.fill(plan.batch, start, stop, order)
        return plan


_HANDLERS: dict[str, Callable[..., Answer]] = {
    "greet": Worker._greet,
    "meet": Worker._meet,
    "ranges": Worker._ranges,
    "weigh": Worker._weigh,
    "foresee": Worker._foresee,
    "step": Worker._step,
    "evaluate": Worker._evaluate,
    "pairs": Worker._pairs,
    "measure": Worker._measure,
}


def _key(*numbers: int) -> int:
    """SplitMix64 over the numbers in turn, cut to fit an int64."""
    mixed, mask = 0, 2**64 - 1
    for number in numbers:
        mixed = (mixed + number + 0x9E3779B97F4A7C15) & mask
        mixed = ((mixed ^ mixed >> 30) * 0xBF58476D1CE4E5B9) & mask
        mixed = ((mixed ^ mixed >> 27) * 0x94D049BB133111EB) & mask
        mixed ^= mixed >> 31
    return mixed >> 1
