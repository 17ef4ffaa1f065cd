"""A whole fit or evaluation, from its description to its result."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from typing import Any

from sparkdl.model import Model, state_of, state_to_fit, trained_in
from sparkdl.training.callbacks.callback import Callback
from sparkdl.training.callbacks.hooks import UserHooks
from sparkdl.training.callbacks.progress import Progress
from sparkdl.training.checkpoints.manager import CheckpointManager
from sparkdl.training.config import EvalConfig, TrainConfig
from sparkdl.training.evaluation import evaluate_part
from sparkdl.training.history import History
from sparkdl.training.inputs.source import Source
from sparkdl.training.loop import Loop
from sparkdl.training.signals import Signals
from sparkdl.training.startup import Startup


def train(
    model: Model, source: Source, config: TrainConfig, callbacks: Sequence[Callback] = ()
) -> History:
    """Trains `model` in place, and closes `source`.

    After the caller's `callbacks` come those that `config` asks for: progress, the user's
    functions, and last the checkpoints, so that a step is saved once all others have seen it.
    """

    def log(line: str) -> None:
        for callback in callbacks:
            callback.on_log(line)

    state, location = state_to_fit(model), config.checkpoint_dir
    with closing(source), ExitStack() as stack:
        config = config.traced(state, source)
        checkpoints = None if location is None else CheckpointManager(location, config)
        signals = Signals(checkpoints.flush if checkpoints else None)
        ours = [Progress(config.progress, log), UserHooks(config, signals), checkpoints]
        pool, state.description = Startup(state, source, config, stack, checkpoints).to_train()
        with trained_in(model, pool.channel.weights):
            loop = Loop(state, pool, config, [*callbacks, *filter(None, ours)], signals)
            if checkpoints:
                checkpoints.restore(loop.train_state)
            return loop.run()


def evaluate(model: Model, source: Source, config: EvalConfig) -> dict[str, Any]:
    """Closes `source`."""
    with closing(source), ExitStack() as stack:
        config = config.traced(state_of(model), source)
        pool = Startup(state_of(model), source, config, stack).to_evaluate()
        figures = evaluate_part(pool, config.objective, 0, config.batch_size)
        return figures | ({"skipped": pool.parts[0].skipped} if config.skip_invalid else {})
