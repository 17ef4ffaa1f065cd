"""The losses and metrics of a fit, and the figures that their sums give."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from sparkdl import _checks, losses
from sparkdl._losses.traced import FunctionLoss, TracedLoss
from sparkdl.engine.plan import Step
from sparkdl.graph import Array, Graph, Input, Shape
from sparkdl.language import Tensor
from sparkdl.language.joining import stack
from sparkdl.losses import Loss
from sparkdl.metrics import Metric, resolve
from sparkdl.model.logits import on_logits
from sparkdl.model.state import State
from sparkdl.primitives.ensemble import Ensemble

_OF_LOGITS = losses.CrossEntropyLoss | losses.NLLLoss | losses.BCEWithLogitsLoss


class Term(NamedTuple):
    """One loss, which of the outputs and labels it takes, and its weight in the total."""

    loss: Loss
    outputs: slice
    labels: slice
    weight: float


class Measurement(NamedTuple):
    """A metric of the output and the label that have this number. `task` is as a loss's."""

    metric: Metric
    output: int
    task: str


@dataclass(frozen=True)
class Objective:
    """A loss for each output, or one function of them all.

    With several outputs, a figure's name ends in its output's number.
    """

    terms: tuple[Term, ...]
    metrics: tuple[Measurement, ...]

    @classmethod
    def of(
        cls, loss: Any, weights: Any, metrics: Any, outputs: Sequence[Shape], labels: int
    ) -> "Objective":
        """For that many labels. One that has a function is not whole until it is `traced`."""
        count = len(outputs)
        if takes_pairs(loss):
            if labels:
                raise ValueError("label: expected None, since the contrastive loss takes none")
            parts = [(losses.from_config(loss), slice(0, count), slice(0, 1))]
        elif takes_all(loss):
            parts = [(losses.from_config(loss), slice(0, count), slice(0, labels))]
        else:
            listed = loss if isinstance(loss, list | tuple) else [loss] * count
            if len(listed) != count:
                _checks.refuse("loss", f"one for each of the network's {count} outputs", loss)
            places = [slice(i, i + 1) for i in range(count)]
            parts = [(losses.from_config(listed[at.start]), at, at) for at in places]
        pairs = zip(parts, _weights(weights, len(parts)), strict=True)
        terms = tuple(Term(*part, weight) for part, weight in pairs)
        return cls(terms, ())._measuring(metrics, outputs, labels)

    def traced(self, state: State, labels: Sequence[Input], weighted: bool) -> "Objective":
        """`labels` are as the data has them."""
        types = zip(state.output_shapes, state.output_dtypes, strict=True)
        outputs = [Input("", shape, dtype == "int64") for shape, dtype in types]

        def settled(term: Term) -> Term:
            if not isinstance(term.loss, FunctionLoss):
                return term
            given = outputs[term.outputs], labels[term.labels], state.description.dtype
            return term._replace(loss=term.loss.traced(*given, weighted))

        whole = replace(self, terms=tuple(map(settled, self.terms)))
        if not any(each.task == _OPEN for each in self.metrics):
            return whole
        asked = [each.metric for each in self.metrics]
        return whole._measuring(asked, state.output_shapes, len(labels))

    @property
    def losses(self) -> list[Loss]:
        return [term.loss for term in self.terms]

    @property
    def of_pairs(self) -> bool:
        return takes_pairs(self.terms[0].loss)

    def term_of(self, output: int) -> Term:
        return self.terms[min(output, len(self.terms) - 1)]

    def tasks(self) -> dict[int, str]:
        """What outputs stand for, as far as a loss or a metric says."""
        told = [x for x in self.terms if not isinstance(x.loss, TracedLoss)]
        measured = {each.output: each.task for each in self.metrics}
        if self.of_pairs:
            return {}
        return dict(sorted((measured | {x.outputs.start: x.loss.task for x in told}).items()))

    def graph_of(self, state: State) -> Graph:
        """The network as these losses take it."""
        built_in = [x for x in self.terms if isinstance(x.loss, _OF_LOGITS)]
        return on_logits(state.description, {x.outputs.start: x.loss.task for x in built_in})

    def labels(self, outputs: Sequence[Shape]) -> list[Input]:
        return [each for term in self.terms for each in term.loss._labels(outputs[term.outputs])]

    def row_losses(self, outputs: Sequence[Tensor], labels: Sequence[Tensor]) -> list[Tensor]:
        def of(outputs: Sequence[Tensor]) -> list[Tensor]:
            return [x.loss._row_losses(outputs[x.outputs], labels[x.labels]) for x in self.terms]

        value = outputs[0]._value()
        if not isinstance(value.primitive, Ensemble):
            return of(outputs)
        members = Tensor(value.operand(1)).unbind(1)
        lowered = [stack(each).mean(0) for each in zip(*(of([y]) for y in members), strict=True)]
        reported = of([Tensor(value.operand(0)).detach()])
        return [shown + (x - x.detach()) for shown, x in zip(reported, lowered, strict=True)]

    def denominators(self, step: Step) -> list[float]:
        rows, labels = len(step.inputs[0]), step.targets
        return [x.loss._denominator(rows, step.weight, labels[x.labels]) for x in self.terms]

    def sums(self, step: Step) -> Array:
        """Each loss's sum and denominator, after a run."""
        return np.array([*zip(step.loss_sums(), self.denominators(step), strict=True)], float)

    def directions(self) -> dict[str, bool]:
        """Whether more is better, for each figure that is one number."""
        return dict.fromkeys(self.loss_figures(np.zeros((len(self.terms), 2))), False) | {
            self._name(each): each.metric._maximize for each in self.metrics if each.metric._scalar
        }

    def loss_figures(self, sums: Array) -> dict[str, float]:
        """`sums` has each loss's sum and denominator. A loss over no weight at all is zero."""
        means = [total / count if count else total for total, count in sums.tolist()]
        apart = {f"loss_{i}": mean for i, mean in enumerate(means) if len(means) > 1}
        return {"loss": sum(x.weight * n for x, n in zip(self.terms, means, strict=True))} | apart

    def measure(
        self, outputs: Sequence[Array], targets: Sequence[Array], weight: Array | None
    ) -> list[Array]:
        states = []
        for metric, i, task in self.metrics:
            target, ignored = targets[i], getattr(self.term_of(i).loss, "ignore_index", -1)
            if task != "classes":
                target = target.reshape(outputs[i].shape).astype(outputs[i].dtype, copy=False)
            elif ignored >= 0:
                target = np.where(target == ignored, -1, target)
            states.append(metric._state_of(task, outputs[i], target, weight))
        return states

    def merge(self, a: Sequence[Array], b: Sequence[Array]) -> list[Array]:
        """Either side may be empty, for no rows."""
        if not (a and b):
            return list(a or b)
        return [each.metric._merge(x, y) for each, x, y in zip(self.metrics, a, b, strict=True)]

    def metric_figures(self, states: Sequence[Array]) -> dict[str, Any]:
        return {
            self._name(each): each.metric._figure(each.task, state)
            for each, state in zip(self.metrics, states, strict=True)
        }

    def _name(self, measurement: Measurement) -> str:
        several = self.terms[-1].outputs.stop > 1 and not self.of_pairs
        return measurement.metric.name + (f"_{measurement.output}" if several else "")

    def _measuring(self, metrics: Any, outputs: Sequence[Shape], labels: int) -> "Objective":
        for term in self.terms:
            _check(term, outputs, labels)
        if metrics is None:
            tasks = enumerate(loss.task for loss in self.losses)
            found = [Measurement(resolve("accuracy"), *x) for x in tasks if x[1] in _DECISIONS]
        else:
            named = metrics if isinstance(metrics, list | tuple) else [metrics]
            unique = dict.fromkeys(map(resolve, named))
            measured = outputs[: labels or self.of_pairs]
            found = [x for metric in unique for x in self._measurable(metric, measured)]
        return replace(self, metrics=tuple(found))

    def _measurable(self, metric: Metric, outputs: Sequence[Shape]) -> list[Measurement]:
        """Of the `outputs` that have a label."""
        fitting, refusals = [], []
        for i, shape in enumerate(outputs):
            for task in _tasks(self.term_of(i), i, shape):
                try:
                    if task != _OPEN:
                        metric._check(task, shape)
                except ValueError as refusal:
                    refusals.append(refusal)
                else:
                    fitting.append(Measurement(metric, i, task))
                    break
        if not fitting:
            raise refusals[0] if refusals else metric._refusal(_MEASURABLE, "none")
        return fitting


_DECISIONS = ("classes", "binary")
_OPEN = "open"  # the task of a function that is not yet traced
_MEASURABLE = "a label of an output's size, or one that is a class of it"


def takes_all(loss: Any) -> bool:
    """Whether this `loss` argument is one loss of all the outputs and labels."""
    listed = isinstance(loss, list | tuple)
    kinds = FunctionLoss | TracedLoss | losses.Contrastive
    return not listed and isinstance(losses.from_config(loss), kinds)


def takes_pairs(loss: Any) -> bool:
    listed = isinstance(loss, list | tuple)
    return not listed and isinstance(losses.from_config(loss), losses.Contrastive)


def _weights(given: Any, count: int) -> list[float]:
    if given is None:
        return [1.0] * count
    given = given.tolist() if isinstance(given, np.ndarray) else given
    if not isinstance(given, list | tuple) or len(given) != count:
        _checks.refuse("loss_weights", f"a list with a number for each of {count} losses", given)
    weights = [_checks.number("loss_weights", each, minimum=0) for each in given]
    if not any(weights):
        _checks.refuse("loss_weights", "a weight above 0 for some loss", given)
    return weights


def _check(term: Term, outputs: Sequence[Shape], labels: int) -> None:
    if isinstance(term.loss, FunctionLoss):
        return
    losses.to_config(term.loss)  # refuses one that is not registered
    wanted, given = len(term.loss._labels(outputs[term.outputs])), len(range(labels)[term.labels])
    if wanted != given and not takes_pairs(term.loss):
        raise ValueError(
            f"label: expected {wanted} for {type(term.loss).__name__}, got {given or None}"
            + "; only a loss that is a function can do without" * (not given)
        )


def _tasks(term: Term, output: int, shape: Shape) -> Iterator[str]:
    """What an output may stand for. A function does not say, so its label's type decides."""
    loss = term.loss
    if isinstance(loss, FunctionLoss):
        yield _OPEN
    elif not isinstance(loss, TracedLoss):
        yield loss.task
    else:
        label = loss.graph.inputs[loss.outputs + output - term.outputs.start]
        if math.prod(label.shape) == math.prod(shape):
            yield from ("regression", "binary")
        elif label.integer and label.shape == shape[1:]:
            yield "classes"
