"""Getting a pool that has read the data. A fit sometimes learns from that how to read it better."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

from sparkdl.data import Augment, Field
from sparkdl.model import centres
from sparkdl.model.state import Description, State
from sparkdl.training.checkpoints.manager import CheckpointManager
from sparkdl.training.inputs import centring
from sparkdl.training.inputs.fields import Columns, centred, prepare
from sparkdl.training.inputs.source import Placement, Source
from sparkdl.training.objective import Objective
from sparkdl.training.workers.pool import WorkerPool
from sparkdl.training.workers.spec import PARTS, WorkerSpec


@dataclass
class Startup:
    """The workers of the latest pool last until `stack` closes."""

    state: State
    objective: Objective
    source: Source
    columns: Columns
    placement: Placement
    skip_invalid: bool
    stack: ExitStack
    seed: int = 0
    augment: Augment | None = None
    checkpoints: CheckpointManager | None = None

    def to_evaluate(self) -> WorkerPool:
        fields, _ = self._prepare(self.columns, learn=False)
        return self._started(self._pool(self._spec(fields)), ["evaluation"])

    def to_train(self) -> tuple[WorkerPool, Description]:
        """Also the model's description, with what was learnt from the data."""
        state, checkpoints = self.state, self.checkpoints
        fields, description = self._prepare(self.columns, learn=True)
        spec = self._spec(fields)
        if checkpoints:
            self.placement = checkpoints.find(spec, self.placement)
            if description.centres:
                checkpoints.load_weights(state, resumed := state.weights.copy())
                description = centring.beside(state, description, resumed)
        fields = centred(fields, description)
        range_fields = centring.range_fields(state, fields, self.source.schemas[0])
        spec = replace(spec, fields=tuple(fields), range_fields=range_fields)
        pool = self._pool(spec)
        found = centring.needed(state, fields, pool.ask(do="ranges")) if range_fields else {}
        if found:
            description = centres.with_centres(description, found)
            spec = replace(spec, fields=tuple(centred(fields, description)), range_fields=())
            pool = self._pool(spec)
        self._started(pool, PARTS)
        if checkpoints:
            try:
                checkpoints.accept(spec, pool)
            except ValueError as refusal:
                if not (found or any(part.weightless for part in pool.parts)):
                    raise
                return self._as_first_released(checkpoints, refusal)
        return pool, description

    def _as_first_released(
        self, checkpoints: CheckpointManager, refusal: ValueError
    ) -> tuple[WorkerPool, Description]:
        """A run that the first release began knows its data by digests of all rows, those of
        weight 0 too, with no centres. It goes on that way."""
        try:
            fields, description = self._prepare(replace(self.columns, keeps_weightless=True), True)
            spec = self._spec(fields)
            pool = self._started(self._pool(spec), PARTS)
            checkpoints.accept(spec, pool)
        except ValueError:
            raise refusal from None
        return pool, description

    def _prepare(self, columns: Columns, learn: bool) -> tuple[list[Field], Description]:
        return prepare(self.state, self.objective, self.source, columns, self.augment, learn)

    def _spec(self, fields: Sequence[Field]) -> WorkerSpec:
        return WorkerSpec.of(
            self.state,
            self.objective,
            fields,
            skip_invalid=self.skip_invalid,
            shard_memory=self.placement.cluster._shard_bytes(),
            seed=self.seed,
        )

    def _pool(self, spec: WorkerSpec) -> WorkerPool:
        self.stack.close()
        channel = self.stack.enter_context(self.source.channel(spec, self.placement))
        channel.weights[...] = self.state.weights
        if self.checkpoints:
            self.checkpoints.load_weights(self.state, channel.weights)
        return WorkerPool(channel, self.placement.cluster.max_relaunches)

    def _started(self, pool: WorkerPool, names: Sequence[str]) -> WorkerPool:
        pool.start(names, next(iter(self.columns.weight), None))
        return pool
