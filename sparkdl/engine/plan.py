"""A graph made ready to run at fixed shapes: fill its inputs, run it, read its results."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import chain
from operator import mul
from typing import Protocol

import numpy as np

from sparkdl.engine.backward import Gradients
from sparkdl.engine.binding import Binding, Run, Workspace
from sparkdl.engine.compiler import BoundGraph, NetworkCompiler
from sparkdl.engine.stages import stages_of
from sparkdl.engine.statistics import running_statistics
from sparkdl.engine.tables import require_lookups_alone, row_tables
from sparkdl.graph import Array, Buffer, Input, Shape, Value, View
from sparkdl.language import Tensor
from sparkdl.language.making import ones_like


class Criterion(Protocol):
    """What the engine needs of a fit's losses."""

    def labels(self, outputs: Sequence[Shape]) -> Sequence[Input]:
        """The labels that it takes, given the shape of a row of each output."""

    def row_losses(self, outputs: Sequence[Tensor], labels: Sequence[Tensor]) -> Sequence[Tensor]:
        """For each loss, a number for each row."""


class Plan:
    """The arrays that a subclass lends out are good until any plan of its workspace next runs."""

    def _bind(
        self,
        compiler: NetworkCompiler,
        workspace: Workspace,
        results: Sequence[View],
        loose: Iterable[Buffer] = (),
        bf16: bool = False,
    ) -> Binding:
        self.binding = binding = Binding(compiler.emit, workspace, results, loose, bf16)
        self.key = binding.array(compiler.emit.key)
        self.statistics = running_statistics(compiler.graph) if compiler.builder.training else []
        self._moments = [
            binding.array(compiler.view(value)) if value else np.zeros(each.moments)
            for each, value in zip(self.statistics, compiler.builder.moments, strict=True)
        ]
        return binding

    def moments(self) -> Array:
        """What the batch norms measured, as `update_statistics` takes it."""
        return np.concatenate([np.zeros(0), *self._moments])


class Inference(Plan):
    def __init__(
        self,
        bound: BoundGraph,
        workspace: Workspace,
        shapes: Sequence[Shape],
        tokens: int | None = None,
    ) -> None:
        compiler = NetworkCompiler(bound, shapes, training=False, tokens=tokens)
        compiler.lower(*compiler.schedule(compiler.outputs))
        outputs = [compiler.dense(output) for output in compiler.outputs]
        binding = self._bind(compiler, workspace, outputs)
        self.inputs = [binding.array(compiler.view(value)) for value in compiler.inputs]
        self.filled = [*self.inputs, self.key]
        self.outputs = [binding.array(view) for view in outputs]
        self.calls = compiler.emit.calls
        self.run = binding.compile(self.calls)


class Step(Plan):
    """Forward and the losses, and in training backward, as one run.

    The gradient is that of the sum of the rows' weighted losses. With several losses, each one's
    is multiplied by its entry in `factors`. `bf16` is for training alone.
    """

    def __init__(
        self,
        bound: BoundGraph,
        workspace: Workspace,
        rows: int,
        weighted: bool,
        training: bool,
        criterion: Criterion,
        tokens: int | None = None,
        bf16: bool = False,
    ) -> None:
        shapes = [(rows, *x.shape) for x in bound.graph.inputs]
        compiler = NetworkCompiler(bound, shapes, training, tokens=tokens)
        builder, outputs = compiler.builder, compiler.outputs
        labels = criterion.labels([output.shape[1:] for output in outputs])
        targets = [compiler.input(each.dtype, (rows, *each.shape)) for each in labels]
        weight = [compiler.input("float", (rows,))] * weighted
        builder.layer = "loss", "Loss"
        with builder.active():
            found = criterion.row_losses([*map(Tensor, outputs)], [*map(Tensor, targets)])
            losses = [each._value() for each in found]
            factors = compiler.input("float", (len(losses),))
            seed = Tensor(*weight) if weighted else ones_like(found[0])
            scaled = [seed * factor for factor in Tensor(factors)] if losses[1:] else [seed]
            seeds = [(loss, x._value()) for loss, x in zip(losses, scaled, strict=True)]

        dense, touched = {}, {}
        if training:
            require_lookups_alone(compiler.graph)
            outputs, tables = [], row_tables(compiler.graph)
            gradients = Gradients(builder, seeds, tables)
            dense = compiler.parameter_gradients(gradients, left_out=tables)
            touched = {name: gradients.touched_rows(builder.values[name]) for name in tables}
        results = [*outputs, *losses, *chain(*touched.values())]
        compiler.lower(*compiler.schedule([*results, *dense.values(), *builder.moments]))
        views = {value: compiler.dense(value) for value in results}
        if training:
            compiler.store(dense)
        binding = self._bind(compiler, workspace, list(views.values()), bf16=bf16 and training)

        def arrays(values: Sequence[Value]) -> list[Array]:
            return [binding.array(views.get(value) or compiler.view(value)) for value in values]

        self.inputs, self.targets = arrays(compiler.inputs), arrays(targets)
        self.batch = [*self.inputs, *self.targets, *arrays(weight)]
        self.weight = self.batch[-1] if weighted else None
        self.outputs, self._losses, (self.factors,) = map(arrays, (outputs, losses, [factors]))
        self.filled = [*self.batch, self.factors, self.key]
        self._touched = {name: arrays(values) for name, values in touched.items()}
        self.calls, self._spans = compiler.emit.calls, compiler.spans
        self.run = binding.compile(self.calls)

    def run_in_stages(self, gate: Callable[[int, int], None]) -> None:
        """The same as `run`. Before each `Stage`, `gate` is told what is needed and finished."""
        for needed, finished, run in self._stages:
            gate(needed, finished)
            run()

    @cached_property
    def _stages(self) -> list[tuple[int, int, Run]]:
        stages = stages_of(self.calls, self._spans)
        return [(x.needed, x.finished, self.binding.compile(x.calls)) for x in stages]

    def loss_sums(self) -> list[float]:
        """Each loss of the last run, weighted and summed over the rows in float64."""
        if self.weight is None:
            return [sum(rows.tolist()) for rows in self._losses]
        return [sum(map(mul, rows.tolist(), self.weight.tolist())) for rows in self._losses]

    def rows(self) -> dict[str, tuple[Array, Array]]:
        """The gradient in the last run of each of the `row_tables`: the sorted, distinct indices of
        the rows that it touched, and their summed (count, width) values."""
        return {
            name: (indices[: count[0]], values[: count[0]])
            for name, (count, indices, values) in self._touched.items()
        }
