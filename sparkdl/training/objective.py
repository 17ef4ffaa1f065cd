"""The losses and metrics of a fit, and the figures that their sums give."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sparkdl import _checks, losses
from sparkdl.engine.plan import Step
from sparkdl.graph import Array, Input, Shape
from sparkdl.language import Tensor
from sparkdl.losses import Loss
from sparkdl.metrics import Metric, resolve


@dataclass(frozen=True)
class Objective:
    """One loss for each output. `metrics` pairs each metric with an output that it can measure.

    With several outputs, a figure's name ends in its output's number.
    """

    losses: tuple[Loss, ...]
    metrics: tuple[tuple[Metric, int], ...]

    @classmethod
    def of(cls, loss: Any, metrics: Any, outputs: Sequence[Shape]) -> "Objective":
        listed = loss if isinstance(loss, list | tuple) else [loss] * len(outputs)
        if len(listed) != len(outputs):
            _checks.refuse("loss", f"one for each of the network's {len(outputs)} outputs", loss)
        chosen = tuple(map(losses.from_config, listed))
        for each, shape in zip(chosen, outputs, strict=True):
            losses.to_config(each)  # refuses one that is not registered
            each._target(shape)
        if metrics is None:
            classes = [i for i, each in enumerate(chosen) if each.task != "regression"]
            return cls(chosen, tuple((resolve("accuracy"), i) for i in classes))
        named = metrics if isinstance(metrics, list | tuple) else [metrics]
        unique = dict.fromkeys(map(resolve, named))
        return cls(chosen, tuple((m, i) for m in unique for i in _measurable(m, chosen, outputs)))

    def labels(self, outputs: Sequence[Shape]) -> list[Input]:
        pairs = zip(self.losses, outputs, strict=True)
        return [Input("label", *loss._target(shape)) for loss, shape in pairs]

    def row_losses(self, outputs: Sequence[Tensor], labels: Sequence[Tensor]) -> list[Tensor]:
        triples = zip(self.losses, outputs, labels, strict=True)
        return [loss._rows(output.float(), label) for loss, output, label in triples]

    def denominators(self, step: Step) -> list[float]:
        pairs = zip(self.losses, step.targets, strict=True)
        return [loss._denominator(target, step.weight) for loss, target in pairs]

    def sums(self, step: Step) -> Array:
        """Each loss's sum and denominator, after a run."""
        return np.array([step.loss_sums(), self.denominators(step)]).T

    def name(self, figure: str, output: int) -> str:
        return f"{figure}_{output}" if len(self.losses) > 1 else figure

    def directions(self) -> dict[str, bool]:
        """Whether more is better, for each figure that is one number."""
        return dict.fromkeys(self.loss_figures(np.zeros((len(self.losses), 2))), False) | {
            self.name(metric.name, i): metric._maximize
            for metric, i in self.metrics
            if metric._scalar
        }

    def loss_figures(self, sums: Array) -> dict[str, float]:
        """`sums` has each loss's sum and denominator. A loss over no weight at all is zero."""
        means = [total / count if count else total for total, count in sums.tolist()]
        return {"loss": sum(means)} | {self.name("loss", i): mean for i, mean in enumerate(means)}

    def measure(
        self, outputs: Sequence[Array], targets: Sequence[Array], weight: Array | None
    ) -> list[Array]:
        states = []
        for metric, i in self.metrics:
            target, ignored = targets[i], getattr(self.losses[i], "ignore_index", -1)
            if ignored >= 0:
                target = np.where(target == ignored, -1, target)
            states.append(metric._state_of(self.losses[i].task, outputs[i], target, weight))
        return states

    def merge(self, a: Sequence[Array], b: Sequence[Array]) -> list[Array]:
        """Either side may be empty, for no rows."""
        if not (a and b):
            return list(a or b)
        return [metric._merge(x, y) for (metric, _), x, y in zip(self.metrics, a, b, strict=True)]

    def metric_figures(self, states: Sequence[Array]) -> dict[str, Any]:
        return {
            self.name(metric.name, i): metric._figure(self.losses[i].task, state)
            for (metric, i), state in zip(self.metrics, states, strict=True)
        }


def _measurable(metric: Metric, chosen: Sequence[Loss], outputs: Sequence[Shape]) -> list[int]:
    fitting, refusals = [], []
    for i, (loss, shape) in enumerate(zip(chosen, outputs, strict=True)):
        try:
            metric._check(loss.task, shape)
            fitting.append(i)
        except ValueError as refusal:
            refusals.append(refusal)
    if not fitting:
        raise refusals[0]
    return fitting
