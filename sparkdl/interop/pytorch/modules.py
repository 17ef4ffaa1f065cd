"""A whole module, in both of its modes, as a model's state."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch.nn.modules.batchnorm import _BatchNorm
from torch.utils._pytree import tree_flatten, tree_unflatten

from sparkdl import _checks
from sparkdl.graph import BATCH, Graph, Input
from sparkdl.graph.primitive import needed
from sparkdl.interop.pytorch.batch import FIXED
from sparkdl.interop.pytorch.causes import Cause, NotImportable, place_of_function
from sparkdl.interop.pytorch.exporting import Call, exported
from sparkdl.interop.pytorch.preserving import ONE_AT_A_TIME, preserved
from sparkdl.interop.pytorch.translation import Translation
from sparkdl.interop.pytorch.values import dtype_of
from sparkdl.interop.pytorch.weights import Weights, held_by
from sparkdl.language import Tensor, as_tensor
from sparkdl.language.recorder import Recorder
from sparkdl.model.state import Description, State
from sparkdl.nn.tracing import output_name, require_alike
from sparkdl.primitives.embedding import TableLookup

ROWS = 3  # in the batch that is exported. PyTorch would take a batch of 1 for a constant


def checked_module(module: object) -> torch.nn.Module:
    return _checks.instance("module", module, torch.nn.Module, "a torch.nn.Module")


def state_of(module: torch.nn.Module, example: object) -> State:
    with ONE_AT_A_TIME:
        held_by(checked_module(module))  # refuses a module that lacks weights
        if any(isinstance(each, torch.jit.ScriptModule) for each in module.modules()):
            raise ValueError("expected a module in Python, got one in TorchScript")
        with preserved(module, weights=True) as changed:
            still = _still_norms(module) if module.training else []
            state = _imported(module, *_called_with(module, example), changed)
            module.train()
            stay = _still_norms(module)
    if moving := [path for path in still if path not in stay]:
        more = f" and {len(moving) - 1} more" * (len(moving) > 1)
        warnings.warn(
            f"the batch norm {moving[0]}{more}: eval() is not kept, since fit trains as "
            f"module.train() does. To hold one still, call model.freeze({moving[0]!r})",
            stacklevel=3,
        )
    return state


def _still_norms(module: torch.nn.Module) -> list[str]:
    return [
        path
        for path, each in module.named_modules()
        if isinstance(each, _BatchNorm) and each.track_running_stats and not each.training
    ]


def _imported(
    module: torch.nn.Module,
    call: Call,
    given: Sequence[torch.Tensor],
    changed: Callable[[], list[str]],
) -> State:
    causes = list[Cause]()
    tensors = _widened(module, given, causes)
    floats = {x.dtype for x in (*module.parameters(), *tensors) if x.is_floating_point()}
    precision = "float64" if torch.float64 in floats else "float32"
    recorder = Recorder({}, precision)
    call.train()  # which may freeze some weights
    weights = Weights(module, recorder)
    inputs = [
        Input(f"%input{i}", tuple(x.shape[1:]), dtype_of(x.dtype) != "float", fixed=True)
        for i, x in enumerate(tensors)
    ]
    modes, several = [], False
    with recorder.active():
        fed = [Tensor(recorder.given(x.name, x.dtype, (BATCH, *x.shape))) for x in inputs]
        fed = [as_tensor(x, dtype_of(y.dtype)) for x, y in zip(fed, tensors, strict=True)]
        for training in False, True:
            if training:
                recorder.start_training()
            with preserved(module):
                before = changed()
                call.train(training)
                for name in (each for each in changed() if each not in before):
                    what = f"train({training}) changes {name}, and a model has one set of weights"
                    causes.append(Cause(what, place_of_function(module.train)))
                program = exported(call, tensors, causes)
            if program:
                several = not program.call_spec.out_spec.is_leaf()
                results = Translation(program, training, weights, causes).run(fed)
                modes.append(_outputs(results, causes, place_of_function(module)))
    if not causes:
        try:
            require_alike(recorder, *modes)
        except ValueError as error:
            causes.append(Cause(f"{error}; return all of them in both", place_of_function(module)))
    if causes:
        raise NotImportable(type(module).__name__, causes)
    nodes = tuple(needed(recorder.nodes, [*modes[0], *modes[1]]))
    for node in nodes:  # as in PyTorch, any other use makes a table's gradient dense
        for name in filter(weights.__contains__, node.reads):
            if not isinstance(node.primitive, TableLookup):
                weights.change(name, sparse=False)
    parameters, in_training = tuple(weights.parameters.values()), modes[1]
    graph = Graph(
        tuple(inputs),
        parameters,
        nodes,
        modes[0],
        several,
        None if in_training == modes[0] else in_training,
    )
    state = State(Description(graph, precision))
    state.load(weights.arrays(), strict=True)
    return state


def _widened(
    module: torch.nn.Module, tensors: Sequence[torch.Tensor], causes: list[Cause]
) -> list[torch.Tensor]:
    """Half precision is a cause. The search for more goes on in float32."""
    named = held_by(module) | {f"input {i}": x for i, x in enumerate(tensors)}
    for dtype, name in {x.dtype: name for name, x in reversed(named.items())}.items():
        try:
            dtype_of(dtype)
        except ValueError as error:
            causes.append(Cause(f"{name}: {error}", place_of_function(module)))
    if any(x.is_complex() for x in named.values()):
        raise NotImportable(type(module).__name__, causes)
    if causes:
        module.float()
    return [x.float() if causes and x.is_floating_point() else x for x in tensors]


def _called_with(module: torch.nn.Module, example: Any) -> tuple[Call, list[torch.Tensor]]:
    """The example's tensors are the inputs, in order, also those in lists and dicts. Its other
    arguments are passed as they are."""
    named = isinstance(example, Mapping)
    given = dict(example) if named else example if isinstance(example, tuple | list) else [example]
    leaves, nesting = tree_flatten(given)
    keys = [i for i, each in enumerate(leaves) if isinstance(each, torch.Tensor | np.ndarray)]
    tensors = [_as_input(leaves[key], module) for key in keys]
    sizes = {tuple(each.shape[:1]) for each in tensors}
    if len(sizes) != 1 or sizes & {(), (0,)}:
        shapes = [tuple(each.shape) for each in tensors]
        expected = "a tensor, a tuple of them or a dict of keywords, with one batch size first"
        _checks.refuse("example", expected, shapes or example)

    def how(module: Any, inputs: Sequence[torch.Tensor]) -> object:
        fed = dict(zip(keys, inputs, strict=True))
        given = tree_unflatten([fed.get(i, each) for i, each in enumerate(leaves)], nesting)
        return module(**given) if named else module(*given)

    return Call(module, how), [each[torch.arange(ROWS) % len(each)] for each in tensors]


def _as_input(x: Any, module: torch.nn.Module) -> torch.Tensor:
    """NumPy's floats are float64 unasked, so they take the module's precision."""
    if isinstance(x, torch.Tensor):
        return x.detach()
    if x.dtype.kind not in "biuf":
        _checks.refuse("example", "arrays of numbers", x.dtype)
    floats = (each.dtype for each in module.parameters() if each.is_floating_point())
    return torch.tensor(x.copy(), dtype=next(floats, None) if x.dtype.kind == "f" else None)


def _outputs(results: Sequence[object], causes: list[Cause], where: str) -> tuple[str, ...]:
    names = []
    if any(each.what == FIXED for each in causes):
        return ()
    if not (results or causes):
        what = "expected forward to return a tensor, or a tuple, dict or dataclass that holds some"
        causes.append(Cause(what, where))
    for i, result in enumerate(results):
        try:
            names.append(output_name(result))
        except ValueError as error:
            causes.append(Cause(f"output {i}: {error}", where))
    return tuple(names)
