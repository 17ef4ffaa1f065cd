"""A loss is a mean over the global batch: a sum, and a denominator that workers add up."""

from collections.abc import Callable, Sequence
from typing import ClassVar, Literal

import numpy as np

from sparkdl import _checks
from sparkdl.graph import Array, Input, Shape
from sparkdl.language import Tensor, apply
from sparkdl.primitives.registered import RegisteredLoss, identify

Task = Literal["regression", "binary", "classes", "pairs"]


class Loss(metaclass=_checks.Checked):
    """The base of all losses. One of your own is usually a plain function of tensors. For what
    those cannot say, write two methods in NumPy and mark the class with `@nn.register("name")`.
    `compute(output, target)` gives each row's loss, of shape (batch,), and
    `gradient(output, target)` gives the gradient of each row's loss by its output.

    With a `task` of "classes", a row's output is (classes, ...) and its label is (...) integers.
    Otherwise the label has the output's shape; "binary" says that outputs are logits.
    """

    task: ClassVar[Task] = "regression"
    compute: Callable[[Array, Array], Array]
    gradient: Callable[[Array, Array], Array]

    def _labels(self, outputs: Sequence[Shape]) -> Sequence[Input]:
        """What it takes beside outputs whose rows have these shapes."""
        return [Input("label", *self._target(*outputs))]

    def _target(self, output: Shape) -> tuple[Shape, bool]:
        if self.task != "classes":
            return output, False
        if not output or output[0] < 2:
            raise ValueError(
                f"{type(self).__name__}: expected an output with a score for each of 2 or more "
                f'classes, got shape {output}; one logit goes with loss="bce_with_logits"'
            )
        return output[1:], True

    def _denominator(self, rows: int, weight: Array | None, labels: Sequence[Array]) -> float:
        return rows if weight is None else float(weight.sum(dtype=np.float64))

    def _row_losses(self, outputs: Sequence[Tensor], labels: Sequence[Tensor]) -> Tensor:
        """Each row's part of the sum."""
        return self._rows(outputs[0].float(), labels[0])

    def _rows(self, output: Tensor, target: Tensor) -> Tensor:
        return apply(RegisteredLoss(*identify(self)), output, target)
