"""Getting a pool that has read the data. A fit sometimes learns from that how to read it better."""

import warnings
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

from sparkdl.data import Field
from sparkdl.model import centres
from sparkdl.model.state import Description, State
from sparkdl.training.checkpoints.manager import CheckpointManager
from sparkdl.training.config import PassConfig
from sparkdl.training.inputs import centring
from sparkdl.training.inputs.fields import Columns, centred, prepare
from sparkdl.training.inputs.source import Source
from sparkdl.training.workers.pool import WorkerPool
from sparkdl.training.workers.spec import PARTS, WorkerSpec
from sparkdl.training.workers.worker import BF16


class Startup:
    """The workers of the latest pool last until `stack` closes."""

    def __init__(
        self,
        state: State,
        source: Source,
        config: PassConfig,
        stack: ExitStack,
        checkpoints: CheckpointManager | None = None,
    ) -> None:
        self._state, self._source, self._config = state, source, config
        self._stack, self._checkpoints = stack, checkpoints
        self._placement = config.placement  # unless a checkpoint fixes the shards

    def to_evaluate(self) -> WorkerPool:
        fields, _ = self._prepare(self._config.columns, learn=False)
        return self._started(self._pool(self._spec(fields)), ["evaluation"])

    def to_train(self) -> tuple[WorkerPool, Description]:
        """Also the model's description, with what was learnt from the data."""
        state, checkpoints = self._state, self._checkpoints
        fields, description = self._prepare(self._config.columns, learn=True)
        spec = self._spec(fields)
        if checkpoints:
            self._placement = checkpoints.find(spec)
            if description.centres:
                checkpoints.load_weights(state, resumed := state.weights.copy())
                description = centring.beside(state, description, resumed)
        fields = centred(fields, description)
        range_fields = centring.range_fields(state, fields, self._source.schemas[0])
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
            fields, description = self._prepare(
                replace(self._config.columns, keeps_weightless=True), True
            )
            spec = self._spec(fields)
            pool = self._started(self._pool(spec), PARTS)
            checkpoints.accept(spec, pool)
        except ValueError:
            raise refusal from None
        return pool, description

    def _prepare(self, columns: Columns, learn: bool) -> tuple[list[Field], Description]:
        return prepare(
            self._state, self._config.objective, self._source, columns, self._config.augment, learn
        )

    def _spec(self, fields: Sequence[Field]) -> WorkerSpec:
        return WorkerSpec.of(
            self._state,
            self._config.objective,
            fields,
            skip_invalid=self._config.skip_invalid,
            shard_memory=self._placement.cluster._shard_bytes(),
            seed=self._config.seed,
            bf16=self._config.bf16,
        )

    def _pool(self, spec: WorkerSpec) -> WorkerPool:
        self._stack.close()
        channel = self._stack.enter_context(self._source.channel(spec, self._placement))
        channel.weights[...] = self._state.weights
        if self._checkpoints:
            self._checkpoints.load_weights(self._state, channel.weights)
        return WorkerPool(channel, self._placement.cluster.max_relaunches)

    def _started(self, pool: WorkerPool, names: Sequence[str]) -> WorkerPool:
        pool.start(names, next(iter(self._config.columns.weight), None))
        cut, rows = sum(part.cut for part in pool.parts), sum(part.rows for part in pool.parts)
        if cut and (tokenizer := next(filter(None, self._state.description.tokenizers))):
            warnings.warn(tokenizer.cut_message(cut, rows), stacklevel=5)
        if self._config.bf16 and (lacking := sum(BF16 not in x for x in pool.arithmetic)):
            warnings.warn(
                f'precision="bf16" needs AVX512-BF16, so {lacking} of the {len(pool.arithmetic)} '
                "shards are computed in float32",
                stacklevel=5,
            )
        return pool
