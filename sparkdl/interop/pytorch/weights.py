"""A module's parameters and buffers as a graph's parameters, and back."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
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
    if any(each.is_meta for each in named.values()):
        raise ValueError("expected a module with all its weights, got some on the meta device")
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
        self._sparse: dict[str, bool] = {}
        self._trained = defaultdict[int, list[str]](list)  # by their memory
        for name, declared in self.parameters.items():
            self._trained[_memory(self._held[name])] += [name] * (not declared.frozen)
            builder.given(name, "float", declared.shape)

    def __contains__(self, name: object) -> bool:
        return name in self._held

    def first_name(self, name: str) -> str:
        return self._first.get(name, name)

    def stored(self, name: str) -> Tensor:
        return Tensor(self._builder.values[self._first[name]])

    def tensor(self, name: str) -> Tensor:
        held = self._held[name]
        if not held.is_floating_point() and held.long().abs().max() > EXACT:
            raise ValueError(f"{name}: expected integers up to 2**24, or persistent=False")
        return as_tensor(self.stored(name), dtype_of(held.dtype))

    def change(self, name: str, **fields: Any) -> None:
        self.parameters[name] = replace(self.parameters[name], **fields)

    def look_up(self, name: str, sparse: bool) -> None:
        self._sparse[name] = sparse and self._sparse.get(name, True)
        self.change(name, sparse=self._sparse[name])

    def require_apart(self, name: str, tensor: torch.Tensor) -> None:
        """A change to a weight would change whatever shares its memory, in PyTorch alone."""
        for other in self._trained.get(_memory(tensor), ()):
            if other != self.first_name(name) and np.shares_memory(
                *map(_array, (tensor, self._held[other]))
            ):
                raise ValueError(f"it shares memory with {other}; take a view of that in forward")

    def arrays(self) -> dict[str, Array]:
        return {name: _array(self._held[name]) for name in self.parameters}


def _array(tensor: torch.Tensor) -> Any:
    return tensor.numpy(force=True)


def _memory(tensor: torch.Tensor) -> int:
    return int(tensor.untyped_storage().data_ptr())


def _declared(name: str, tensor: torch.Tensor, aliases: list[str]) -> Parameter:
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
    first: dict[torch.Tensor, str] = {}
    for name, array in arrays.items():
        if name not in held:
            faults.append(f"the module has no {name}")
        elif held[name].shape != array.shape:
            faults.append(f"{name} is {tuple(held[name].shape)} there, and {array.shape} here")
        elif not np.array_equal(arrays[tie := first.setdefault(held[name], name)], array, True):
            faults.append(f"the module ties {name} to {tie}, and they differ in the model")
    if faults:
        more = f"; and {len(faults) - 10} more" if faults[10:] else ""
        raise ValueError(f"the module does not fit the model: {'; '.join(faults[:10])}{more}")
    with torch.no_grad():
        for name, array in arrays.items():
            held[name].copy_(torch.from_numpy(array))
