"""The functions that a user gave to `fit` as `on_step` and `on_epoch`."""

from dataclasses import dataclass

from sparkdl.training.callbacks.callback import Callback
from sparkdl.training.config import Hook, TrainConfig
from sparkdl.training.history import Record
from sparkdl.training.signals import Signals


@dataclass(frozen=True)
class UserHooks(Callback):
    config: TrainConfig
    signals: Signals

    def on_step(self, record: Record) -> None:
        self._call(self.config.on_step, record)

    def on_epoch(self, record: Record) -> None:
        self._call(self.config.on_epoch, record)

    def _call(self, hook: Hook | None, record: Record) -> None:
        if hook:
            with self.signals.in_callback():
                hook(record)
