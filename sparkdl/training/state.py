"""All that a fit has come to know, which is what a checkpoint holds."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from sparkdl import _checks
from sparkdl.graph import Array
from sparkdl.model.state import State
from sparkdl.optim.rate import Rate
from sparkdl.optim.update import Updater
from sparkdl.training.history import History
from sparkdl.training.stopping import EarlyStopper

PHASES = ("data", "compute", "exchange", "update")


@dataclass
class TrainState:
    """`epoch` counts those of the `epochs` that have ended. `whole` is False during a change.

    The epoch so far is in `sums` (each loss's sum and denominator), `busy` (each worker's seconds
    in the steps in which it was the slowest) and `seconds` (of each of `PHASES`).
    """

    model: State
    updater: Updater
    rate: Rate
    stopper: EarlyStopper | None
    history: History
    steps_per_epoch: int
    epochs: int
    sums: Array
    busy: Array
    seconds: Array
    step: int = 0
    epoch: int = 0
    whole: bool = True
    merit: float = -math.inf  # of the last epoch: more is better

    @property
    def last_step(self) -> int:
        """Unless the fit stops early."""
        return self.steps_per_epoch * self.epochs

    @property
    def epoch_is_due(self) -> bool:
        return self.epoch < self.step // self.steps_per_epoch

    def timing(self) -> dict[str, Any]:
        """How the time of this epoch's steps has been spent, as its record will name it."""
        seconds = self.seconds.tolist()
        phases = {f"{name}_seconds": each for name, each in zip(PHASES, seconds, strict=True)}
        return {"seconds": sum(seconds), **phases, "slowest_worker": int(self.busy.argmax())}

    def arrays(self) -> dict[str, Array]:
        """Live views."""
        optimizer = {f"optimizer:{name}": view for name, view in self.updater.state().items()}
        epoch = {"epoch:sums": self.sums, "epoch:busy": self.busy, "epoch:seconds": self.seconds}
        return self.model.arrays() | optimizer | epoch | self._best_weights()

    def restore(
        self,
        step: int,
        epoch: int,
        rate: Mapping[str, Any],
        stopping: Mapping[str, Any],
        arrays: Mapping[str, Array],
    ) -> None:
        per_epoch = self.steps_per_epoch
        self.epoch = _checks.integer("epoch", epoch, (step - 1) // per_epoch, step // per_epoch)
        self.step = step
        self.rate.restore(rate)
        if self.stopper:
            self.stopper.restore(stopping, self.model.weights[: self.model.layout.changing])
        for name, view in self.arrays().items():
            array = arrays.get(name)
            if array is None or (array.dtype, array.shape) != (view.dtype, view.shape):
                arrived = None if array is None else f"{array.dtype} {array.shape}"
                _checks.refuse(f"the array {name!r}", f"{view.dtype} {view.shape}", arrived)
            np.copyto(view, array)

    def _best_weights(self) -> dict[str, Array]:
        layout = self.model.layout
        if self.stopper is None or self.stopper.weights is None:
            return {}
        return {
            f"best:{each.name}": layout.part(self.stopper.weights, each)
            for each in self.model.graph.parameters
            if layout.offsets[each.name] < layout.changing
        }
