"""A whole module, in both of its modes, as a model's state."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from sparkdl import _checks
from sparkdl.graph import BATCH, Graph, Input
from sparkdl.graph.primitive import needed
from sparkdl.interop.pytorch.causes import Cause, NotImportable
from sparkdl.interop.pytorch.exporting import Call, exported
from sparkdl.interop.pytorch.translation import Translation
from sparkdl.interop.pytorch.values import dtype_of
from sparkdl.interop.pytorch.weights import Weights
from sparkdl.language import Tensor, as_tensor
from sparkdl.language.recorder import Recorder
from sparkdl.model.state import Description, State
from sparkdl.nn.tracing import output_name, require_alike
from sparkdl.primitives.embedding import TableLookup

ROWS = 3  # in the batch that is exported. PyTorch would take a batch of 1 for a constant


def checked_module(module: object) -> torch.nn.Module:
    return _checks.instance("module", module, torch.nn.Module, "a torch.nn.Module")


def state_of(module: torch.nn.Module, example: object) -> State:
    call, tensors = _called_with(checked_module(module), example)
    floats = {x.dtype for x in (*module.parameters(), *tensors) if x.is_floating_point()}
    precision = "float64" if torch.float64 in floats else "float32"
    recorder, causes = Recorder({}, precision), list[Cause]()
    weights = Weights(module, recorder)
    inputs = [
        Input(f"%input{i}", tuple(x.shape[1:]), dtype_of(x.dtype) != "float", fixed=True)
        for i, x in enumerate(tensors)
    ]
    modes, several = [], False
    with recorder.active():
        given = [Tensor(recorder.given(x.name, x.dtype, (BATCH, *x.shape))) for x in inputs]
        given = [as_tensor(x, dtype_of(y.dtype)) for x, y in zip(given, tensors, strict=True)]
        for training in False, True:
            if training:
                recorder.start_training()
            if program := exported(call.train(training), tensors, causes):
                several = not program.call_spec.out_spec.is_leaf()
                results = Translation(program, training, weights, causes).run(given)
                modes.append(_outputs(results, causes))
    if causes:
        raise NotImportable(type(module).__name__, causes)
    require_alike(recorder, *modes)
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


def _called_with(module: torch.nn.Module, example: Any) -> tuple[Call, list[torch.Tensor]]:
    """The example's tensors are the inputs. Its other arguments are passed as they are."""
    listed = example if isinstance(example, tuple | list) else [example]
    arguments = dict(example if isinstance(example, Mapping) else enumerate(listed))
    keys = [key for key, each in arguments.items() if isinstance(each, torch.Tensor | np.ndarray)]
    tensors = [torch.as_tensor(arguments[key]).detach() for key in keys]
    sizes = {tuple(each.shape[:1]) for each in tensors}
    if len(sizes) != 1 or sizes & {(), (0,)}:
        shapes = [tuple(each.shape) for each in tensors]
        expected = "a tensor, a tuple of them or a dict of keywords, with one batch size first"
        _checks.refuse("example", expected, shapes or example)

    def how(module: Any, inputs: Sequence[torch.Tensor]) -> object:
        given: dict[Any, Any] = arguments | dict(zip(keys, inputs, strict=True))
        return module(**given) if isinstance(example, Mapping) else module(*given.values())

    return Call(module, how), [each[torch.arange(ROWS) % len(each)] for each in tensors]


def _outputs(results: Sequence[object], causes: list[Cause]) -> tuple[str, ...]:
    names = []
    for i, result in enumerate(results or [None] * (not causes)):
        try:
            names.append(output_name(result))
        except ValueError as error:
            causes.append(Cause(f"output {i}: {error}"))
    return tuple(names)
