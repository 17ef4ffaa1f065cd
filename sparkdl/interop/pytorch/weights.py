"""A module's parameters and buffers as a graph's parameters, and back."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch

from sparkdl.graph import Array, Builder, Distribution, Parameter
from sparkdl.interop.pytorch.values import dtype_of
from sparkdl.language import Tensor, as_tensor
from sparkdl.language.integers import EXACT


def held_by(module: torch.nn.Module) -> dict[str, torch.Tensor]:
    """The tensors of its `state_dict`. One without elements, such as a marker of the device, has
    no place in a model."""
    named = {
        **dict(module.named_parameters(remove_duplicate=False)),
        **dict(module.named_buffers(remove_duplicate=False)),
    }
    if any(map(torch.nn.parameter.is_lazy, named.values())):
        raise ValueError("expected a module with all its weights: call a lazy one once first")
    listed = [name for name in module.state_dict() if name in named]
    listed += [name for name, each in named.items() if isinstance(each, torch.nn.Parameter)]
    return {name: named[name] for name in listed if named[name].numel()}


class Weights:
    """What is learnt of each array as the graphs are read: a buffer is frozen unless a batch norm
    moves it, and a table is sparse if every use says so."""

    def __init__(self, module: torch.nn.Module, builder: Builder) -> None:
        self._held, self._builder = held_by(module), builder
        names = defaultdict(list)
        for name, each in self._held.items():
            names[id(each)].append(name)
        self._first = {name: names[id(each)][0] for name, each in self._held.items()}
        self.parameters = {x: _declared(x, self._held[x], rest) for x, *rest in names.values()}
        for name, declared in self.parameters.items():
            builder.given(name, "float", declared.shape)

    def __contains__(self, name: object) -> bool:
        return name in self._held

    def tensor(self, name: str) -> Tensor:
        held, value = self._held[name], self._builder.values[self._first[name]]
        if not held.is_floating_point() and held.long().abs().max() > EXACT:
            raise ValueError(f"{name}: expected integers up to 2**24, or persistent=False")
        return as_tensor(Tensor(value), dtype_of(held.dtype))

    def change(self, name: str, **fields: Any) -> None:
        self.parameters[name] = replace(self.parameters[name], **fields)

    def arrays(self) -> dict[str, Array]:
        return {name: self._held[name].detach().cpu().numpy() for name in self.parameters}


def _declared(name: str, tensor: torch.Tensor, aliases: list[str]) -> Parameter:
    dtype_of(tensor.dtype)
    buffer = not isinstance(tensor, torch.nn.Parameter)
    return Parameter(
        name,
        tuple(tensor.shape),
        Distribution("given"),
        statistic=buffer,
        frozen=buffer or not tensor.requires_grad,
        aliases=tuple(aliases),
    )


def load_into(module: torch.nn.Module, arrays: Mapping[str, Array]) -> None:
    """Either every array is put in, or none is."""
    held = held_by(module)
    missing = [x for x in held if x not in arrays and not x.endswith("num_batches_tracked")]
    faults = [f"the model has no {name}" for name in missing]
    for name, array in arrays.items():
        if name not in held:
            faults.append(f"the module has no {name}")
        elif held[name].shape != array.shape:
            faults.append(f"{name} is {tuple(held[name].shape)} there, and {array.shape} here")
    if faults:
        more = f"; and {len(faults) - 10} more" if faults[10:] else ""
        raise ValueError(f"the module does not fit the model: {'; '.join(faults[:10])}{more}")
    with torch.no_grad():
        for name, array in arrays.items():
            held[name].copy_(torch.from_numpy(array))
