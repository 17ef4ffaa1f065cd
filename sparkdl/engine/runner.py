"""Plans for one graph and one set of weights, made on demand and kept."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, TypeVar

from sparkdl.engine.binding import Workspace
from sparkdl.engine.compiler import BoundGraph
from sparkdl.engine.differentiation import Differentiation
from sparkdl.engine.plan import Criterion, Inference, Plan, Step
from sparkdl.graph import Shape

P = TypeVar("P", bound=Plan)

PLANS_KEPT = 16


class Runner:
    """For one thread at a time, since its plans share an arena."""

    def __init__(self, bound: BoundGraph, threads: int, criterion: Criterion | None = None) -> None:
        self.bound = bound
        self._step = partial(Step, criterion=criterion) if criterion else None
        self.workspace = Workspace(threads)
        self._plans: dict[Hashable, Any] = {}

    def inference(self, shapes: Sequence[Shape]) -> Inference:
        return self._plan(Inference, tuple(shapes))

    def differentiation(self, shapes: Sequence[Shape], track_inputs: bool) -> Differentiation:
        return self._plan(Differentiation, tuple(shapes), track_inputs)

    def step(self, rows: int, weighted: bool, training: bool) -> Step:
        """Of the runner's criterion."""
        assert self._step is not None
        return self._plan(self._step, rows, weighted, training)

    def _plan(self, kind: Callable[..., P], *arguments: object) -> P:
        key = (kind, *arguments)
        plan: P | None = self._plans.pop(key, None)
        if plan is None:
            arena = self.workspace.arena
            plan = kind(self.bound, self.workspace, *arguments)
            if self.workspace.arena is not arena:
                self._plans.clear()  # or they would keep the old arena alive
            elif len(self._plans) >= PLANS_KEPT:
                del self._plans[next(iter(self._plans))]
        self._plans[key] = plan
        return plan
