"""A graph made ready to run at fixed shapes: fill its inputs, run it, read its results."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Protocol

import numpy as np

from sparkdl.engine.binding import Binding, Workspace
from sparkdl.engine.layout import Layout
from sparkdl.engine.tape import Tape
from sparkdl.graph import Array, Buffer, Emitter, Graph, Shape, View


class Objective(Protocol):
    """What the engine needs of a loss."""

    def _target(self, output: Shape) -> tuple[Shape, bool]:
        """A row's label's shape, and whether it is an integer, given a row's output's."""

    def _lower(
        self, emit: Emitter, output: View, target: View, weight: View | None, sums: View
    ) -> View | None:
        """Emit the summed loss and its denominator. Returns the gradient, if it is tracked."""


@dataclass(frozen=True)
class Subject:
    """A graph, and the memory that its plans are bound to."""

    graph: Graph
    layout: Layout
    weights: Array
    gradient: Array | None

    def record(
        self, shapes: Sequence[Shape], training: bool, track_inputs: bool = False
    ) -> tuple[Emitter, list[View], Tape]:
        emit = Emitter(self.layout.dtype, training)
        inputs = [
            emit.kept(shape, np.int64)
            if each.integer
            else replace(emit.kept(shape), tracked=track_inputs)
            for each, shape in zip(self.graph.inputs, shapes, strict=True)
        ]
        gradient = self.gradient if training else None
        return emit, inputs, Tape(emit, self.graph, self.layout, inputs, self.weights, gradient)


class Plan:
    """The arrays that a subclass lends out are good until any plan of its workspace next runs."""

    def _bind(
        self,
        emit: Emitter,
        workspace: Workspace,
        inputs: list[View],
        results: Sequence[View],
        loose: Iterable[Buffer] = (),
    ) -> Binding:
        self.binding = binding = Binding(emit, workspace, results, loose)
        self.inputs = [binding.array(view) for view in inputs]
        self.key = binding.array(emit.key)
        self.places = emit.moments
        self._moments = [binding.array(place.sums) for place in emit.moments]
        return binding

    def moments(self) -> Array:
        """What the batch norms measured, as `update_statistics` takes it."""
        return np.concatenate([np.zeros(0), *self._moments])


class Inference(Plan):
    def __init__(self, subject: Subject, workspace: Workspace, shapes: Sequence[Shape]) -> None:
        emit, inputs, tape = subject.record(shapes, training=False)
        outputs = [emit.dense(output) for output in tape.outputs]
        binding = self._bind(emit, workspace, inputs, outputs)
        self.outputs = [binding.array(view) for view in outputs]
        self.run = binding.compile(emit.calls)


class Step(Plan):
    """Forward and the losses, and in training backward, as one run.

    `sums` has each loss's sum and denominator. In training, with several losses, each one's
    gradient is multiplied by its entry in `factors`.
    """

    def __init__(
        self,
        subject: Subject,
        workspace: Workspace,
        rows: int,
        losses: Sequence[Objective],
        weighted: bool,
        training: bool,
    ) -> None:
        shapes = [(rows, *each.shape) for each in subject.graph.inputs]
        emit, inputs, tape = subject.record(shapes, training)
        emit.layer = "loss"
        weight = emit.kept((rows,)) if weighted else None
        sums, factors = emit.kept((len(losses), 2), np.float64), emit.kept((len(losses),))
        targets, seeds = [], []
        outputs = [emit.cast(output, emit.dtype) for output in tape.outputs]
        for i, (loss, output) in enumerate(zip(losses, outputs, strict=True)):
            shape, integer = loss._target(output.shape[1:])
            targets.append(emit.kept((rows, *shape), np.int64 if integer else None))
            seed = loss._lower(emit, output, targets[i], weight, sums.select(0, i))
            if seed and len(losses) > 1:
                seed = emit.reduce(
                    "mul", emit.over(seed), seed.shape, a=seed, b=factors.select(0, i)
                )
            seeds.append(seed)
        touched, outputs = (tape.backward_to_rows(seeds), []) if training else ({}, outputs)
        binding = self._bind(emit, workspace, inputs, [*outputs, *chain(*touched.values())])
        self._touched = {name: [*map(binding.array, views)] for name, views in touched.items()}
        self.outputs = [binding.array(view) for view in outputs]
        self.targets = [binding.array(view) for view in targets]
        self.weight = None if weight is None else binding.array(weight)
        self.sums, self.factors = binding.array(sums), binding.array(factors)
        self.batch = [*self.inputs, *self.targets, *([] if self.weight is None else [self.weight])]
        self.run = binding.compile(emit.calls)

    def rows(self) -> dict[str, tuple[Array, Array]]:
        """Each trainable sparse table's gradient in the last run: the sorted, distinct indices of
        the rows that it touched, and their summed (count, width) values."""
        return {
            name: (indices[: count[0]], values[: count[0]])
            for name, (count, indices, values) in self._touched.items()
        }
