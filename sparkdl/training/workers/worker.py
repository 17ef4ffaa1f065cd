"""A worker: some shards and the kernels. A shard's answer depends on the request and the weights
alone, and not on the worker that gives it."""

import functools
import math
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sparkdl.data import Shard
from sparkdl.data.pairs import PairShard
from sparkdl.engine import cpu
from sparkdl.engine.compiler import BoundGraph
from sparkdl.engine.fetching import Fetch
from sparkdl.engine.layout import Layout
from sparkdl.engine.plan import Step
from sparkdl.engine.runner import Runner
from sparkdl.exchange import Link, Message, Total
from sparkdl.graph import Array
from sparkdl.training.retrieval import PairSample
from sparkdl.training.workers.batches import rows_taken
from sparkdl.training.workers.moments import moments_of, pooled
from sparkdl.training.workers.spec import WorkerSpec

ROWS_AT_ONCE = 64  # outside training, where the batch's size changes no result
BF16 = " in bf16"  # follows the instruction set of a worker that rounds its products
_MEASURED_AT_ONCE = 2**20  # values, so that wide rows come few at a time


class Worker:
    """Each of `shards` is its training rows, and its validation rows if there are any.

    A `packed` gradient is only the dense spans of the spec's buffers, and otherwise it lies as the
    weights do. With `fetch`, the weights lack the tables that are fetched.
    """

    def __init__(
        self,
        spec: WorkerSpec,
        shards: Mapping[int, Sequence[Shard]],
        weights: Array,
        gradient: Array,
        threads: int,
        packed: bool = True,
        fetch: Fetch | None = None,
    ) -> None:
        graph, self._objective = spec.open()
        absent = spec.buffers.fetched if fetch else {}
        layout = Layout([each for each in graph.parameters if each.name not in absent], spec.dtype)
        dense = [each for each in layout.trainable if each.name not in spec.buffers.tables]
        packing = Layout(dense, spec.dtype) if packed else None
        bound = BoundGraph(graph, layout, weights, gradient, packing, fetch if absent else None)
        self._bf16 = spec.bf16 and cpu.has_bf16()
        self._runner = Runner(bound, threads, self._objective, len(shards), self._bf16)
        self._arithmetic = self._runner.workspace.instruction_set + BF16 * self._bf16
        self._fields, self._seed = spec.fields, spec.seed
        self._weighted = self._fields[-1].role == "weight"
        self._shards, self._gradient = shards, gradient
        self._busy: dict[int, float] = defaultdict(float)

    def serve(self, link: Link) -> None:
        """Answer until told to leave."""
        while (request := link.receive()) is not None:
            if not link.summing:
                link.reply(self.answer(request.note, link.shards))
                continue
            for shard in link.shards:
                total = self.step(shard, link, **request.note)
                self._busy[shard] += sum(total.seconds)
                link.add(total)

    def answer(self, request: Mapping[str, Any], shards: range) -> list[Message]:
        arguments = dict(request)
        handler = _HANDLERS[arguments.pop("do")]
        return [handler(self, shard, **arguments) for shard in shards]

    def step(
        self,
        shard: int,
        link: Link | None,
        step: int,
        epoch: int,
        start: int,
        stop: int,
        factors: Any,
    ) -> Total:
        """Leaves one shard's dense gradient in the buffer. Its rows last until the next call."""
        began = time.perf_counter()
        plan = self._training_batch(shard, epoch, start, stop)
        if link:
            link.begin(self._objective.denominators(plan)[0] if plan and link.overlaps else 0.0)
        if plan is None:
            self._gradient.fill(-0.0)  # which changes no bit of what it is added to
            return Total(np.zeros(0), {}, (0.0, 0.0))
        filled = time.perf_counter()
        plan.key[0] = _key(self._seed, step, shard)
        if len(factors) > 1:
            plan.factors[:] = factors
        if link and link.overlaps:
            plan.run_in_stages(link.gate)
        else:
            plan.run()
        tally = self._objective.sums(plan).ravel()
        if plan.statistics:
            tally = np.concatenate([tally, plan.moments()])
        computing = time.perf_counter() - filled - (link.waited if link else 0)
        return Total(tally, plan.rows(), (filled - began, computing))

    def _greet(self, shard: int) -> Message:
        figures = ("rows", "digest", "skipped", "first_skip", "weightless", "cut")
        parts = [{name: getattr(part, name) for name in figures} for part in self._shards[shard]]
        return Message({"parts": parts, "arithmetic": self._arithmetic})

    def _meet(self, shard: int, sizes: Sequence[int]) -> Message:
        self._taken = functools.lru_cache(2)(functools.partial(rows_taken, sizes))
        return Message({})

    def _pace(self, shard: int) -> Message:
        """The seconds that its steps have taken here since the last such request."""
        return Message({"seconds": self._busy.pop(shard, 0.0), "arithmetic": self._arithmetic})

    def _ranges(self, shard: int) -> Message:
        return Message({}, {str(i): each for i, each in self._shards[shard][0].ranges.items()})

    def _weigh(self, shard: int, epoch: int, start: int, stop: int) -> Message:
        """Each loss's denominator over this shard's part of a batch."""
        plan = self._training_batch(shard, epoch, start, stop)
        if plan is None:
            return Message({})
        return Message({}, {"tally": np.array(self._objective.denominators(plan))})

    def _evaluate(self, shard: int, part: int, rows_at_once: int, ranked_rows: int = 0) -> Message:
        held, objective = self._shards[shard][part], self._objective
        sums = np.zeros((len(objective.losses), 2))
        states: list[Array] = []
        pairs = PairSample(ranked_rows)
        for start in range(0, held.rows, rows_at_once):
            plan = self._batch(held, start, min(start + rows_at_once, held.rows), None)
            plan.key[0] = _key(self._seed, part, shard, start)
            plan.run()
            sums += objective.sums(plan)
            if ranked_rows:
                pairs.add(plan.targets[0], plan.outputs)
            else:
                measured = objective.measure(plan.outputs, plan.targets, plan.weight)
                states = objective.merge(states, measured)
        arrays = {str(i): state for i, state in enumerate(states)} | pairs.arrays()
        return Message({}, {"tally": sums} | arrays)

    def _pairs(self, shard: int, queries: Sequence[int]) -> Message:
        held = self._shards[shard][0]
        assert isinstance(held, PairShard)
        return Message({}, {"pairs": held.pairs_of(np.array(queries))})

    def _measure(self, shard: int, value: str) -> Message:
        """The moments, by channel, of one of the graph's values over the training rows."""
        graph, held = self._runner.bound.graph.ending_at(value), self._shards[shard][0]
        runner = Runner(replace(self._runner.bound, graph=graph), self._runner.workspace.threads)
        shapes = graph.shapes(rows=1)
        computed = [math.prod(shapes[name]) for node in graph.nodes for name in node.outputs]
        widest = max(field.size for field in self._fields)
        at_once = min(max(1, _MEASURED_AT_ONCE // max([widest, *computed])), 4 * ROWS_AT_ONCE)
        moments = None
        for start in range(0, held.rows, at_once):
            rows = min(at_once, held.rows - start)
            plan = runner.inference([(rows, *each.shape) for each in graph.inputs])
            rest = [np.empty((rows, *f.shape), f.dtype) for f in self._fields[len(plan.inputs) :]]
            held.fill([*plan.inputs, *rest], start, start + rows)
            plan.run()
            own = moments_of(plan.outputs[0], rest[-1] if self._weighted else None)
            moments = pooled(moments, own)
        return Message({}, {} if moments is None else {"moments": moments})

    def _training_batch(self, shard: int, epoch: int, start: int, stop: int) -> Step | None:
        first, end = self._taken(start)[shard], self._taken(stop)[shard]
        order = (self._seed, epoch, shard)
        return self._batch(self._shards[shard][0], first, end, order) if end > first else None

    def _batch(self, shard: Shard, start: int, stop: int, order: tuple[int, ...] | None) -> Step:
        training = order is not None
        plan = self._runner.step(stop - start, self._weighted, training)
        shard.fill(plan.batch, start, stop, order)
        return plan


_HANDLERS: dict[str, Callable[..., Message]] = {
    "greet": Worker._greet,
    "meet": Worker._meet,
    "pace": Worker._pace,
    "ranges": Worker._ranges,
    "weigh": Worker._weigh,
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
