"""The events of a fit."""

from sparkdl.training.history import Record
from sparkdl.training.state import TrainState


class Callback:
    """Each event goes to a fit's callbacks in their order. An exception from one ends the fit."""

    def on_train_begin(self, train_state: TrainState) -> None:
        """The data is accepted and any checkpoint restored. `train_state` stays live."""

    def on_step(self, record: Record) -> None:
        """The step has been applied."""

    def on_epoch(self, record: Record) -> None:
        """The epoch has ended, with its validation."""

    def on_recovery(self, record: Record) -> None:
        """Workers were lost, and have been launched again."""

    def on_log(self, line: str) -> None:
        """A line of progress, whether or not it is shown."""

    def on_train_end(self, error: BaseException | None) -> None:
        """Comes however the fit ends, in reverse order, to each callback that has begun."""
