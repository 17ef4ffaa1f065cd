"""From a module and an example to a functional graph of ATen operators, for any batch size."""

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
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode, ShapeEnv

from sparkdl.interop.pytorch.batch import any_batch
from sparkdl.interop.pytorch.causes import (
    Cause,
    Places,
    current_place,
    place_blocks,
    place_of_error,
    place_of_function,
)
from sparkdl.interop.pytorch.gradients import Gradients
from sparkdl.interop.pytorch.operators import decompositions
from sparkdl.interop.pytorch.packing import without_packing
from sparkdl.interop.pytorch.preserving import ONE_AT_A_TIME, preserved
from sparkdl.interop.pytorch.rehearsal import agree, rehearsed
from sparkdl.interop.pytorch.shortcuts import Shortcuts, without_shortcuts

PREFIX = "module."  # of the names in an exported graph
CUMULATIVE = -1.0  # stands for a batch norm's momentum of None, which cannot be exported

_BRANCH = "a branch or a shape that depends on values; use torch.where or a mask"


class Call(torch.nn.Module):  # type: ignore[misc]
    """Calls `module` through `how`, with tensors alone, and gives one or a list of them."""

    def __init__(self, module: Any, how: Callable[[Any, Sequence[torch.Tensor]], object]) -> None:
        super().__init__()
        self.module, self._how = module, how

    def forward(self, inputs: Sequence[torch.Tensor]) -> torch.Tensor | list[torch.Tensor]:
        result = self._how(self.module, inputs)
        return result if isinstance(result, torch.Tensor) else list(tensors_in(result))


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
    found, where = list[Cause](), place_of_function(call.module)
    with (
        ONE_AT_A_TIME,
        _quiet(),
        without_shortcuts(),
        without_packing(call.module),
        torch.inference_mode(False),
        torch.enable_grad(),
    ):
        what = "it fails on the example"
        try:
            with preserved(call):
                found += rehearsed(call, inputs, where)
            what = "torch.export fails"
            try:
                program = _traced(torch.export.export, call, inputs, found)
            except GuardOnDataDependentSymNode as error:
                found.append(Cause(_BRANCH, place_of_error(error)))
                program = _draft(call, inputs, found)
            if not found and not agree(call, program.module(check_guards=False), inputs):
                found.append(Cause("it gives other results when it is traced", where))
            place_blocks(program.graph_module)
            return _decomposed(program)
        except Exception as error:
            if not found:  # or else it most likely follows from those
                reason = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"
                found.append(Cause(f"{what} with {reason}", place_of_error(error)))
            return None
        finally:
            causes += found


def _traced(export: Any, call: Call, inputs: Sequence[torch.Tensor], causes: list[Cause]) -> Any:
    real = dict([*call.named_parameters(), *call.named_buffers()])

    def watched(module: Any, inputs: Sequence[torch.Tensor]) -> object:
        with (
            Places(),
            any_batch(module, inputs, causes),
            Gradients(tracing, real, causes),
            Shortcuts(),
        ):
            return call._how(module, inputs)

    tracing = Call(call.module, watched)
    with preserved(call), torch.fx.traceback.preserve_node_meta():
        for each in call.modules():
            if isinstance(each, torch.nn.modules.batchnorm._BatchNorm) and each.momentum is None:
                each.momentum = CUMULATIVE
        given = [x.clone() for x in inputs]
        return export(tracing, (given,), dynamic_shapes=([{0: Dim.AUTO}] * len(given),))


def _draft(call: Call, inputs: Sequence[torch.Tensor], causes: list[Cause]) -> Any:
    """It follows each branch as the example's values lead it."""

    def note(*_: object) -> None:
        causes.append(Cause(_BRANCH, current_place()))

    with mock.patch.object(ShapeEnv, "_log_real_tensor_propagation", note):
        return _traced(torch.export.draft_export, call, inputs, causes)


def _decomposed(program: ExportedProgram) -> ExportedProgram:
    """A shared layer's buffer is listed under each name, and read under one. PyTorch cannot follow
    a change to it while they are the same tensor."""
    seen = set()
    for name, buffer in list(program.named_buffers()):
        if buffer in seen and name in program.state_dict:
            program.state_dict[name] = buffer.clone()
        seen.add(buffer)
    return program.run_decompositions(decompositions())


@contextmanager
def _quiet() -> Iterator[None]:
    """What the exporter logs and prints is about its workings. What matters ends in our error."""
    silent = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(), redirect_stderr(StringIO()):
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(silent)
