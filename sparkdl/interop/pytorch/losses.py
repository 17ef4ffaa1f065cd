"""A loss in PyTorch's spelling, as one of ours."""

import copy
import inspect
import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.fx.node import map_aggregate
from torch.nn import functional

from sparkdl import _checks
from sparkdl._losses import built_in
from sparkdl._losses.loss import Loss
from sparkdl._losses.traced import FunctionLoss
from sparkdl.graph import Builder
from sparkdl.interop.pytorch.causes import Cause, NotImportable
from sparkdl.interop.pytorch.exporting import Call, exported, tensors_in
from sparkdl.interop.pytorch.means import is_mean_of_rows
from sparkdl.interop.pytorch.modules import ROWS
from sparkdl.interop.pytorch.translation import Translation
from sparkdl.language import Tensor

_MODULES = {
    functional.binary_cross_entropy: nn.BCELoss,
    functional.binary_cross_entropy_with_logits: nn.BCEWithLogitsLoss,
    functional.cross_entropy: nn.CrossEntropyLoss,
    functional.huber_loss: nn.HuberLoss,
    functional.l1_loss: nn.L1Loss,
    functional.mse_loss: nn.MSELoss,
    functional.nll_loss: nn.NLLLoss,
    functional.smooth_l1_loss: nn.SmoothL1Loss,
}
_TAKE_CLASSES = (nn.MultiMarginLoss, nn.MultiLabelMarginLoss)

_TRAINABLE = (
    "it reads a tensor that requires a gradient, which would be taken for a constant; have the "
    "network return what depends on its weights, or detach() the tensor"
)
_NO_MEAN = (
    "its one number is not a plain mean of the rows. As in PyTorch's DDP, it is computed on each "
    "worker's part of the batch and then averaged, so it depends on the number of workers and on "
    "evaluate's batch_size. Return a number for each row, or give one of torch.nn's losses itself"
)


def loss_of(function: Callable[..., Any]) -> Loss:
    if not callable(function) or isinstance(function, type):
        _checks.refuse("function", "a function of tensors, or an instance of a loss", function)
    function = next((kind() for each, kind in _MODULES.items() if each is function), function)
    if isinstance(function, nn.Module):
        if any(each.requires_grad for each in function.parameters()):
            raise ValueError("loss: expected no trainable parameters: move them to the network")
        kind = next(each for each in type(function).__mro__ if "forward" in vars(each))
        if kind.__module__ == nn.MSELoss.__module__:
            return _from_module(function, kind)
    return FunctionLoss(_Exported(function), may_pool=True)


def _from_module(loss: Any, kind: type) -> Loss:
    """Ours has its denominator over the whole batch, and knows what its labels stand for."""
    name, weight = kind.__name__, getattr(loss, "weight", None)
    if kind is nn.CTCLoss:
        _checks.refuse("loss", "one that sparkdl has the operators for", loss)
    means = ("mean", "none", "batchmean") if kind is nn.KLDivLoss else ("mean", "none")
    _checks.choice(f"loss ({name}): reduction", loss.reduction, means)
    if kind in (nn.CrossEntropyLoss, nn.NLLLoss):
        keys = vars(loss).keys() & {"ignore_index", "label_smoothing"}
        options = {key: getattr(loss, key) for key in keys}
        ours: Loss = getattr(built_in, name)(_listed(weight), **options)
        return ours
    positive = getattr(loss, "pos_weight", None)
    if kind is nn.BCEWithLogitsLoss and weight is None and np.size(_listed(positive)) == 1:
        return built_in.BCEWithLogitsLoss(pos_weight=1.0 if positive is None else positive.item())
    if kind is nn.HuberLoss:
        return built_in.HuberLoss(delta=loss.delta)
    if kind in (nn.MSELoss, nn.L1Loss):
        return built_in.MSELoss() if kind is nn.MSELoss else built_in.L1Loss()
    return FunctionLoss(_each_row(loss, kind))


def _each_row(loss: Any, kind: Any) -> Callable[..., Tensor]:
    """The label is its argument `target`, and the outputs are the others."""
    unreduced, names = copy.copy(loss), [*inspect.signature(kind.forward).parameters][1:]
    unreduced.reduction = "none"
    if kind is nn.GaussianNLLLoss:
        unreduced = partial(_gaussian, loss)
    wanted = len(names) - ("target" in names), int("target" in names)

    def each_row(output: Any, label: Any = ()) -> Tensor:
        given, labels = ([*each] if isinstance(each, tuple) else [each] for each in (output, label))
        if (found := (len(given), len(labels))) != wanted:
            hint = "; give a list with a loss for each output" * (found[0] == found[1])
            raise ValueError(
                f"expected outputs and labels for ({', '.join(names)}): {wanted[0]} and "
                f"{wanted[1]}, got {found[0]} and {found[1]}{hint}"
            )
        for target in labels:
            given.insert(names.index("target"), _shaped(target, given[0], kind))
        losses = _Exported(unreduced)(*given)
        rows: Tensor = losses.reshape(losses.shape[0], -1)
        return rows.sum(1) if loss.reduction == "batchmean" else rows.mean(1)

    each_row.__name__ = kind.__name__
    return each_row


def _gaussian(loss: Any, mean: Any, target: Any, variance: Any) -> Any:
    """PyTorch's own branches on a negative variance, to raise an error. Here that gives NaN."""
    variance = variance[..., None] if variance.ndim < mean.ndim else variance
    least = variance.clamp(min=loss.eps).where(variance >= 0, math.nan).detach()
    variance = least + (variance - variance.detach())  # its clamp lets the gradient through
    constant = math.log(2 * math.pi) if loss.full else 0.0
    return 0.5 * (variance.log() + (mean - target) ** 2 / variance + constant)


def _shaped(label: Tensor, output: Tensor, kind: type) -> Tensor:
    """As for our own losses, a flat label takes its output's shape, and none is broadcast."""
    if kind in _TAKE_CLASSES and label.dtype != "int64":
        raise ValueError("expected a label column of integers, got one of floats: cast it")
    if kind in (nn.MultiMarginLoss, nn.CosineEmbeddingLoss):
        shape = output.shape[:1]
    else:
        shape = output.shape
    sizes = [[size for size in each[1:] if size != 1] for each in (label.shape, shape)]
    if sizes[0] not in (sizes[1], [math.prod(sizes[1])]):
        raise ValueError(f"expected a label of shape {shape}, got {label.shape}")
    shaped: Tensor = (label if kind in _TAKE_CLASSES else label.float()).reshape(shape)
    return shaped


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
            result = function(*map_aggregate(arguments, lambda _: next(theirs)))
            given = any(each.requires_grad for each in inputs)
            if not given and any(each.requires_grad for each in tensors_in(result)):
                causes.append(Cause(_TRAINABLE))
            return result

        builder, causes = Builder.current(), list[Cause]()
        layer, dtypes = builder.layer, {"float": builder.precision}
        examples = [
            torch.zeros(ROWS, *x.shape[1:], dtype=getattr(torch, dtypes.get(x.dtype, x.dtype)))
            for x in given
        ]
        results = []
        if program := exported(Call(self.function, how), examples, causes):
            results = Translation(program, False, None, causes).run(given)
        builder.layer = layer
        if causes:
            raise NotImportable(self.__name__, causes)
        if len(results) != 1:
            raise ValueError(f"expected it to return one tensor, got {len(results)}")
        if program and not results[0].shape and not is_mean_of_rows(program):
            warnings.warn(f"loss ({self.__name__}): {_NO_MEAN}", stacklevel=2)
        return results[0]
