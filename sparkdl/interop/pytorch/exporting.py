"""From a module and an example to a functional graph of ATen operators, for any batch size."""

import copy
import dataclasses
import logging
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stderr
from io import StringIO
from typing import Any
from unittest import mock

import torch
from torch.export import Dim, ExportedProgram
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode

from sparkdl.interop.pytorch import layers
from sparkdl.interop.pytorch.causes import Cause, place, place_of_error

PREFIX = "module."  # of the names in an exported graph
CUMULATIVE = -1.0  # stands for a batch norm's momentum of None, which cannot be exported

_BRANCH = "a branch or a shape that depends on values; use torch.where or a mask"


class Call(torch.nn.Module):  # type: ignore[misc]
    """Calls `module` through `how`, with tensors alone, and gives one or a list of them."""

    def __init__(self, module: Any, how: Callable[[Any, Sequence[torch.Tensor]], object]) -> None:
        super().__init__()
        self.module = _twin(module) if isinstance(module, torch.nn.Module) else module
        self._how = how

    def forward(self, inputs: Sequence[torch.Tensor]) -> torch.Tensor | list[torch.Tensor]:
        result = self._how(self.module, inputs)
        return result if isinstance(result, torch.Tensor) else list(tensors_in(result))


def _twin(module: torch.nn.Module) -> torch.nn.Module:
    """A copy that can be changed, with the same tensors."""
    tensors = [*module.parameters(), *module.buffers()]
    tensors += [x for each in module.modules() for x in vars(each).values() if torch.is_tensor(x)]
    twin = copy.deepcopy(module, {id(each): each for each in tensors})
    for each in twin.modules():
        if isinstance(each, torch.nn.modules.batchnorm._BatchNorm) and each.momentum is None:
            each.momentum = CUMULATIVE
    return twin


def tensors_in(result: object) -> Iterator[torch.Tensor]:
    """Anything else, such as None or a cache of keys and values, is no output."""
    if isinstance(result, Mapping):
        result = list(result.values())
    elif dataclasses.is_dataclass(result):
        result = [getattr(result, each.name) for each in dataclasses.fields(result)]
    if isinstance(result, torch.Tensor):
        yield result
    for each in result if isinstance(result, list | tuple) else ():
        yield from tensors_in(each)


def exported(
    call: Call, inputs: Sequence[torch.Tensor], causes: list[Cause]
) -> ExportedProgram | None:
    """Adds to `causes` what stands in the way. A program may still come back, to be searched for
    more of them."""
    arguments = call, (list(inputs),)
    shapes = ([{0: Dim.AUTO}] * len(inputs),)
    with _exportable():
        try:
            try:
                program = torch.export.export(*arguments, dynamic_shapes=shapes)
            except GuardOnDataDependentSymNode as error:
                causes.append(Cause(_BRANCH, place_of_error(error)))
                program = torch.export.draft_export(*arguments, dynamic_shapes=shapes)
                causes += _branches(program)
            return program.run_decompositions(_decompositions())
        except Exception as error:
            if not causes:
                reason = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"
                causes.append(Cause(f"torch.export fails with {reason}", place_of_error(error)))
            return None


def _branches(draft: Any) -> Iterator[Cause]:
    """A draft follows each branch as the example's values lead it, and reports where."""
    report = draft._report
    for failure in report.failures:
        if failure.failure_type.name == "DATA_DEPENDENT_ERROR":
            frames = failure.data["user_stack"]
            yield Cause(
                _BRANCH, place((report.str_to_filename[x["filename"]], x["line"]) for x in frames)
            )


def _decompositions() -> Any:
    table = torch.export.default_decompositions()
    for name in layers.OPERATORS:
        packet, _, overload = name.partition(".")
        table.pop(getattr(getattr(torch.ops.aten, packet), overload or "default"), None)
    return table


@contextmanager
def _exportable() -> Iterator[None]:
    """PyTorch's transformer layers have a fused path for inference, and look at a mask's values
    to see if it is causal. Both only save time, and neither can be exported.

    What the exporter logs and prints is about its own workings. What matters ends in our error.
    """
    hinted = "torch.nn.modules.transformer._detect_is_causal_mask"
    silent = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with (
            mock.patch("torch.backends.mha._is_fastpath_enabled", False),
            mock.patch(hinted, lambda mask, is_causal=None, size=None: is_causal is True),
            warnings.catch_warnings(),
            redirect_stderr(StringIO()),
            torch.random.fork_rng(),
            torch.enable_grad(),
        ):
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(silent)
