"""Plans for one graph and one set of weights, made on demand and kept."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, TypeVar, cast

from sparkdl.engine.binding import Workspace
from sparkdl.engine.buckets import Bucketed, bucket
from sparkdl.engine.compiler import BoundGraph
from sparkdl.engine.differentiation import Differentiation
from sparkdl.engine.plan import Criterion, Inference, Step
from sparkdl.graph import Array, Shape

P = TypeVar("P")
Filled = TypeVar("Filled", Inference, Step)

PLANS_KEPT = 16
PACKED_PLANS_KEPT = 96  # the buckets of training and of validation
PLANS_A_SHARD = 4  # more for each further shard, whose batches have sizes of their own


class Runner:
    """For one thread at a time, since its plans share an arena.

    For a graph that packs, `tokens` is what `tokens_in` gives for the inputs. Without it, an
    inference or a step counts them at each run, and a differentiation has room for full rows.
    """

    def __init__(
        self,
        bound: BoundGraph,
        threads: int,
        criterion: Criterion | None = None,
        shards: int = 1,
        bf16: bool = False,
    ) -> None:
        self.bound = bound
        self._step = partial(Step, criterion=criterion, bf16=bf16) if criterion else None
        self._packed = bound.graph.packed_inputs()
        self.workspace = Workspace(threads, spare=bool(self._packed))
        self._plans: dict[Hashable, Any] = {}
        kept = PLANS_KEPT + PLANS_A_SHARD * min(shards - 1, PLANS_KEPT)
        self._kept = kept * PACKED_PLANS_KEPT // PLANS_KEPT if self._packed else kept

    def tokens_in(self, inputs: Sequence[Array]) -> int | None:
        return bucket([inputs[i] for i in self._packed]) if self._packed else None

    def inference(self, shapes: Sequence[Shape], tokens: int | None = None) -> Inference:
        return self._filled(Inference, tokens, tuple(shapes))

    def differentiation(
        self, shapes: Sequence[Shape], track_inputs: bool, tokens: int | None = None
    ) -> Differentiation:
        return self._plan(Differentiation, tokens, tuple(shapes), track_inputs)

    def step(self, rows: int, weighted: bool, training: bool, tokens: int | None = None) -> Step:
        """Of the runner's criterion."""
        assert self._step is not None
        return self._filled(self._step, tokens, rows, weighted, training)

    def _filled(
        self, kind: Callable[..., Filled], tokens: int | None, *arguments: object
    ) -> Filled:
        if tokens or not self._packed:
            return self._plan(kind, tokens, *arguments)
        return cast(Filled, Bucketed(lambda n: self._plan(kind, n, *arguments), self._packed))

    def _plan(self, kind: Callable[..., P], tokens: int | None, *arguments: object) -> P:
        key = (kind, tokens, *arguments)
        plan: P | None = self._plans.pop(key, None)
        if plan is None:
            arena = self.workspace.arena
            plan = kind(self.bound, self.workspace, *arguments, tokens=tokens)
            if self.workspace.arena is not arena:
                self._plans.clear()  # or they would keep the old arena alive
            elif len(self._plans) >= self._kept:
                del self._plans[next(iter(self._plans))]
        self._plans[key] = plan
        return plan
