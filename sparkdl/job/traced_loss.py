"""A loss from the user's file, kept in the run so that evaluating needs none of its imports."""

import json
import warnings
from collections.abc import Sequence
from typing import Any

from sparkdl import losses
from sparkdl.job.config import Config
from sparkdl.job.run_directory import TRACED_LOSS, RunDirectory
from sparkdl.job.user_code import named_function, training_arguments


def save(config: Config, run: RunDirectory, traced: Sequence[losses.Loss]) -> None:
    if any(named_function(name, config.model.folder) for name in _names(config)):
        # As text, since a run's documents have null for a number that is not finite.
        texts = [json.dumps(losses.to_config(each)) for each in traced]
        run.write_document(TRACED_LOSS, {"names": _names(config), "losses": texts})


def arguments(config: Config, run: RunDirectory) -> dict[str, Any]:
    """Those of `fit`. The file as it is now comes first, since it may have been edited."""
    try:
        return training_arguments(config)
    except ValueError as error:
        saved = run.document(TRACED_LOSS) if isinstance(error.__cause__, ImportError) else None
        if not saved or saved.get("names") != _names(config):
            raise
        warnings.warn(f"the loss is as it was in training, because of {error}", stacklevel=2)
    listed = [losses.from_config(json.loads(text)) for text in saved["losses"]]
    return config.training | {"loss": listed if listed[1:] else listed[0]}


def _names(config: Config) -> list[Any]:
    loss = config.training.get("loss")
    listed = loss if isinstance(loss, list) else [loss]
    return [repr(each) if isinstance(each, losses.Loss) else each for each in listed]
