"""Running a module on real numbers, to find what an exported graph would leave out in silence:
gradients that are written by hand, Python's random numbers, and state that outlasts a call."""

import pickle
import random
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from types import FrameType
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_leaves
from torch.utils.checkpoint import CheckpointFunction

from sparkdl.interop.pytorch.causes import Cause, is_users, place_in_text, place_of_function
from sparkdl.interop.pytorch.preserving import preserved, same
from sparkdl.interop.pytorch.shortcuts import Shortcuts

_FUNCTION = "an autograd.Function with its own backward; use detach, as in x + (f(x) - x).detach()"
_PACKED = "a packed sequence from another file; call pack_padded_sequence in the module's own"
_REENTRANT = "a reentrant checkpoint; give it use_reentrant=False"
_SEED = 0x5EED


def rehearsed(
    module: torch.nn.Module, inputs: Sequence[torch.Tensor], where: str
) -> Iterator[Cause]:
    """`module` takes the list `inputs`, and `where` is its place."""
    yield from _hooks(module)
    run = partial(_outputs, module, inputs)
    torch.default_generator.manual_seed(_SEED)
    generators, buffers = _generators(), {x: x.clone() for x in module.buffers()}
    named = dict(module.named_buffers())
    with torch.autograd.set_detect_anomaly(True):
        first = run()
    yield from _steps_back(first)
    if _generators() != generators:
        for line in _lines_that_draw(run):
            yield Cause("a random number from Python or NumPy, or a seed; use torch.rand", line)
        return
    # One that is changed in place is found in the exported graph, with its line.
    for buffer, values in buffers.items():
        buffer.data = values.detach()
    kept = [
        name
        for name, x in module.named_buffers()
        if named.get(name, x).shape == x.shape and not same(named.get(name, x), x)
    ]
    before, second = _attributes(module), run()
    kept += [name for name, x in _attributes(module).items() if not same(before.get(name, x), x)]
    if kept or not all(map(same, first, second)):
        names = ", ".join(name.partition(".")[2] for name in kept) or "its attributes"
        yield Cause(f"forward keeps state from call to call, in {names}", where)


def agree(module: torch.nn.Module, graph: torch.nn.Module, inputs: Sequence[torch.Tensor]) -> bool:
    """Code can tell that it is being traced, and go another way. That may round differently, and
    draw in another order."""
    with preserved(module):
        eager = _outputs(module, inputs)
        if not torch.equal(torch.get_rng_state(), torch.Generator().manual_seed(_SEED).get_state()):
            return True
    with preserved(module):
        traced = _outputs(graph, inputs)
    return len(eager) == len(traced) and all(map(_close, eager, traced))


def _close(a: torch.Tensor, b: torch.Tensor) -> bool:
    floats = a.is_floating_point() and a.numel()
    bound = 1e-3 * float(a.detach().nan_to_num(0, 0, 0).abs().max()) if floats else 0
    return a.shape == b.shape and bool(torch.allclose(a, b.to(a), 0, bound, equal_nan=True))


def _outputs(module: torch.nn.Module, inputs: Sequence[torch.Tensor], fixed: int = 0) -> Any:
    """The inputs ask for gradients, but for the last `fixed`: some operators refuse a label that
    does."""
    torch.default_generator.manual_seed(_SEED)
    given = [x.clone() for x in inputs]
    for each in given[: len(given) - fixed]:
        each.requires_grad = each.is_floating_point()
    try:
        with Shortcuts():
            return [x.clone() for x in tree_leaves(module([x.clone() for x in given]))]
    except RuntimeError:
        if fixed == len(inputs):
            raise
        return _outputs(module, inputs, fixed + 1)


def _hooks(module: torch.nn.Module) -> Iterator[Cause]:
    listed = [x for m in module.modules() for x in (m._backward_hooks, m._backward_pre_hooks)]
    for each in module.parameters():
        listed += each._backward_hooks, each._post_accumulate_grad_hooks
    for hook in (hook for hooks in listed if hooks for hook in hooks.values()):
        yield Cause("a hook on gradients; remove it", place_of_function(hook))


def _steps_back(outputs: Sequence[torch.Tensor]) -> Iterator[Cause]:
    """In anomaly mode, each step of backward knows the line that asked for it."""
    steps = [x.grad_fn for x in outputs if x.grad_fn]
    seen = set(steps)
    for step in steps:
        kind = getattr(step, "_forward_cls", None)
        where = "".join(step.metadata.get("traceback_", ()))
        if kind is CheckpointFunction:
            yield Cause(_REENTRANT, place_in_text(where))
        elif kind and kind is not torch.nn.modules._functions.BackwardHookFunction:
            yield Cause(f"{kind.__name__}, {_FUNCTION}", place_in_text(where))
        elif step.name().startswith("PackPaddedSequence"):
            yield Cause(_PACKED, place_in_text(where))
        new = dict.fromkeys(x for x, _ in step.next_functions if x and x not in seen)
        steps += new
        seen.update(new)


def _attributes(module: torch.nn.Module) -> dict[str, torch.Tensor]:
    """Its numbers and plain tensors. A cache stays the same when a call is repeated."""
    return {
        f"{path}.{name}": torch.as_tensor(float(x) if isinstance(x, int) else x).detach().clone()
        for path, owner in module.named_modules()
        for name, x in vars(owner).items()
        if isinstance(x, int | float | torch.Tensor)
    }


def _generators() -> bytes:
    return pickle.dumps((random.getstate(), np.random.get_state(), torch.initial_seed()))


def _lines_that_draw(run: Callable[[], object]) -> list[str]:
    steps: list[tuple[str, bytes]] = []

    def follow(frame: FrameType, *_: object) -> Any:
        if not is_users(frame.f_code.co_filename):
            return None
        steps.append((f"{frame.f_code.co_filename}:{frame.f_lineno}", _generators()))
        return follow

    tracer = sys.gettrace()
    sys.settrace(follow)
    try:
        run()
    finally:
        sys.settrace(tracer)
    return [line for (line, a), (_, b) in pairwise(steps) if a != b] or [""]
