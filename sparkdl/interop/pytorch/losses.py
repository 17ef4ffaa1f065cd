"""A loss in PyTorch's spelling, as one of ours."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.fx.node import map_aggregate

from sparkdl import _checks
from sparkdl._losses import built_in
from sparkdl._losses.loss import Loss
from sparkdl._losses.traced import FunctionLoss
from sparkdl.graph import Builder
from sparkdl.interop.pytorch.causes import Cause, NotImportable
from sparkdl.interop.pytorch.exporting import Call, exported
from sparkdl.interop.pytorch.modules import ROWS
from sparkdl.interop.pytorch.translation import Translation
from sparkdl.language import Tensor


def loss_of(function: Callable[..., Any]) -> Loss:
    if not callable(function) or isinstance(function, type):
        _checks.refuse("function", "a function of tensors, or a torch.nn loss", function)
    if isinstance(function, torch.nn.Module) and any(
        x.requires_grad for x in function.parameters()
    ):
        raise ValueError("loss: expected no trainable parameters in it: move them to the network")
    if type(function).__module__ == torch.nn.MSELoss.__module__:
        return _from_module(function)
    return FunctionLoss(_Exported(function), may_pool=True)


def _from_module(loss: Any) -> Loss:
    """Ours has its denominator over the whole batch, and knows what its labels stand for."""
    if loss.reduction == "sum":
        raise ValueError('loss: expected reduction="mean", since fit takes the mean of the rows')
    kind, weight = type(loss), getattr(loss, "weight", None)
    if kind in (torch.nn.CrossEntropyLoss, torch.nn.NLLLoss):
        keys = vars(loss).keys() & {"ignore_index", "label_smoothing"}
        options = {key: getattr(loss, key) for key in keys}
        ours: Loss = getattr(built_in, kind.__name__)(_listed(weight), **options)
        return ours
    positive = getattr(loss, "pos_weight", None)
    if kind is torch.nn.BCEWithLogitsLoss and weight is None and np.size(_listed(positive)) == 1:
        return built_in.BCEWithLogitsLoss(pos_weight=1.0 if positive is None else positive.item())
    if kind is torch.nn.HuberLoss:
        return built_in.HuberLoss(delta=loss.delta)
    if kind in (torch.nn.MSELoss, torch.nn.L1Loss):
        return built_in.MSELoss() if kind is torch.nn.MSELoss else built_in.L1Loss()
    unreduced = copy.copy(loss)
    unreduced.reduction = "none"

    def each_row(output: Any, label: Any) -> Any:
        if (
            isinstance(output, Tensor)
            and isinstance(label, Tensor)
            and output.numel() == label.numel()
        ):
            label = label.float().view_as(output)
        listed = [
            x for each in (output, label) for x in (each if isinstance(each, tuple) else [each])
        ]
        losses = _Exported(unreduced)(*listed)
        rows = losses.reshape(losses.shape[0], -1)
        return rows.sum(1) if loss.reduction == "batchmean" else rows.mean(1)

    each_row.__name__ = kind.__name__
    return FunctionLoss(each_row)


def _listed(values: torch.Tensor | None) -> Any:
    return None if values is None else values.tolist()


@dataclass(frozen=True)
class _Exported:
    """Takes our tensors, or tuples of them, and follows what `function` does with PyTorch's."""

    function: Callable[..., Any]

    @property
    def __name__(self) -> str:
        return str(getattr(self.function, "__name__", type(self.function).__name__))

    def __call__(self, *arguments: Any) -> Any:
        given: list[Tensor] = []
        map_aggregate(arguments, given.append)

        def how(function: Any, inputs: Sequence[torch.Tensor]) -> object:
            theirs = iter(inputs)
            return function(*map_aggregate(arguments, lambda _: next(theirs)))

        builder, causes = Builder.current(), list[Cause]()
        layer, dtypes = builder.layer, {"float": builder.precision}
        examples = [
            torch.zeros(ROWS, *x.shape[1:], dtype=getattr(torch, dtypes.get(x.dtype, x.dtype)))
            for x in given
        ]
        program = exported(Call(self.function, how), examples, causes)
        results = Translation(program, False, None, causes).run(given) if program else []
        builder.layer = layer
        if causes:
            raise NotImportable(self.__name__, causes)
        return results[0] if len(results) == 1 else results
