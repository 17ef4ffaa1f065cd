"""Ending a fit when a figure stops improving, and going back to the best weights."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sparkdl import _checks
from sparkdl.graph import Array


@dataclass(frozen=True)
class EarlyStopping:
    """Stop after `patience` epochs in which `metric` did not beat its best by over `min_delta`.

    The model ends with the best epoch's weights, also when the epochs run out first.
    """

    metric: str = "val_loss"
    patience: int = 3
    min_delta: float = 0.0

    def __post_init__(self) -> None:
        _checks.instance("metric", self.metric, str, "the name of an epoch's figure")
        _checks.integer("patience", self.patience, minimum=0)
        _checks.number("min_delta", self.min_delta, minimum=0)


class EarlyStopper:
    """`maximize` is the watched figure's direction."""

    def __init__(self, rule: EarlyStopping, maximize: bool) -> None:
        self._rule, self._sign = rule, 1 if maximize else -1
        self.best = -math.inf  # signed so that more is better
        self.waited = 0
        self.weights: Array | None = None

    @property
    def done(self) -> bool:
        return self.waited >= max(self._rule.patience, 1)

    def merit(self, epoch: Mapping[str, float]) -> float:
        return self._sign * epoch[self._rule.metric]

    def observe(self, epoch: Mapping[str, float], weights: Array) -> None:
        figure, name = self.merit(epoch), self._rule.metric
        if math.isnan(figure) and name.startswith("val_auc") and math.isfinite(epoch["val_loss"]):
            raise ValueError(
                f"early_stopping watches {name!r}, which is undefined because the validation rows "
                "have only one class: validate on rows of both, or watch 'val_loss'"
            )
        if figure > self.best + self._rule.min_delta:
            self.best, self.waited, self.weights = figure, 0, weights.copy()
        else:
            self.waited += 1

    def state(self) -> dict[str, Any]:
        """As JSON, without the weights."""
        return {"best": None if self.weights is None else self.best, "waited": self.waited}

    def restore(self, state: Mapping[str, Any], like: Array) -> None:
        """Makes room for the best weights, if there were any, for the caller to fill."""
        self.waited = _checks.integer("early stopping: waited", state.get("waited"), 0)
        if state.get("best") is not None:
            self.best = _checks.number("early stopping: best", state["best"])
            self.weights = like.copy()
