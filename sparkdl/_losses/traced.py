"""A loss that is a function of tensors. It is traced into a graph, which travels as data."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from sparkdl import _checks
from sparkdl._losses.loss import Loss
from sparkdl.graph import BATCH, Builder, Graph, Input, LayerError, Shape
from sparkdl.graph.primitive import needed
from sparkdl.language import Tensor, as_tensor
from sparkdl.language.recorder import Recorder


@dataclass(frozen=True)
class FunctionLoss(Loss):
    """It waits to be traced until the data has shown what its labels are.

    With `may_pool`, it may give one number, which is taken for the mean over a worker's rows.
    """

    function: Callable[..., Any]
    may_pool: bool = False

    def traced(
        self, outputs: Sequence[Input], labels: Sequence[Input], precision: str, weighted: bool
    ) -> "TracedLoss":
        inputs = [replace(each, name=f"%loss{i}") for i, each in enumerate([*outputs, *labels])]
        recorder = Recorder({}, precision, rows_may_meet=True)
        given = [Tensor(recorder.given(x.name, x.dtype, (BATCH, *x.shape))) for x in inputs]
        first, rest = tuple(given[: len(outputs)]), tuple(given[len(outputs) :])
        arguments = [each if each[1:] else each[0] for each in (first, rest) if each]
        name = getattr(self.function, "__name__", type(self.function).__name__)
        recorder.layer = "loss", name
        try:
            with recorder.active():
                result = self._each_row(self._called(arguments), weighted)._value().name
        except LayerError:
            raise
        except ValueError as error:
            raise LayerError(f"loss ({name}): {error}") from error
        # Without the function's name, so that renaming it leaves a run the same run.
        nodes = [replace(x, path="loss", kind="Loss") for x in needed(recorder.nodes, [result])]
        read = {result, *(value for node in nodes for value in node.reads)}
        if read.isdisjoint(each.name for each in inputs[: len(outputs)]):
            raise LayerError(f"loss ({name}): expected a result that depends on the output")
        return TracedLoss(Graph(tuple(inputs), (), tuple(nodes), (result,)), len(outputs))

    def _called(self, arguments: Sequence[object]) -> object:
        try:
            inspect.signature(self.function).bind(*arguments)
        except TypeError as error:
            wanted = "(output, label)" if arguments[1:] else "the output alone, as label is None"
            raise ValueError(f"expected a function of {wanted}: {error}") from None
        return self.function(*arguments)

    def _each_row(self, result: object, weighted: bool) -> Tensor:
        if not isinstance(result, Tensor):
            raise ValueError(f"expected it to return a tensor, got a {type(result).__name__}")
        if self.may_pool and not (result.shape or weighted):
            result = result.expand(BATCH)
        if result.shape[:1] != (BATCH,) or result.numel() != BATCH:
            hint = "reduce over the other axes, as in .flatten(1).mean(1)"
            if not result.shape:
                hint = 'leave the mean over the batch to fit, as reduction="none" does'
            elif BATCH in result.shape[1:]:
                hint = "(batch, 1) and (batch,) broadcast to that, so give both one shape"
            raise ValueError(f"expected one number for each row, got shape {result.shape}: {hint}")
        return as_tensor(result, "float").reshape(-1)


@dataclass(frozen=True)
class TracedLoss(Loss):
    """The graph's inputs are that many of a network's `outputs`, and then the labels."""

    graph: Graph
    outputs: int

    def _labels(self, outputs: Sequence[Shape]) -> Sequence[Input]:
        traced = [each.shape for each in self.graph.inputs[: self.outputs]]
        if traced != list(outputs):
            _checks.refuse(
                "loss", f"outputs of the shapes that it was traced at, {traced}", outputs
            )
        return self.graph.inputs[self.outputs :]

    def _row_losses(self, outputs: Sequence[Tensor], labels: Sequence[Tensor]) -> Tensor:
        pairs = zip(self.graph.inputs, [*outputs, *labels], strict=True)
        values = {each.name: as_tensor(x, each.dtype)._value() for each, x in pairs}
        Builder.current().replay(self.graph.nodes, values)
        return Tensor(values[self.graph.outputs[0]])
