"""Keeping where gradients stop and where they go, which `torch.export` forgets."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only

from sparkdl.interop.pytorch.causes import Cause, current_place

_UNSEEN = "a tensor is changed in place under no_grad, or through detach or .data; make a new one"


class Gradients(TorchFunctionMode):  # type: ignore[misc]
    """Spells `no_grad` and `.data` as `detach`, which the graph keeps.

    While a module is traced, its tensors are replaced. `real` has them from before, so that one
    that forward reaches in another way, as through a plain list, is not taken for a constant.
    """

    def __init__(
        self, module: torch.nn.Module, real: Mapping[str, torch.Tensor], causes: list[Cause]
    ) -> None:
        super().__init__()
        traced = dict([*module.named_parameters(), *module.named_buffers()])
        self._traced = {real[name]: x for name, x in traced.items() if name in real}
        self._causes = causes
        self._constant = set(module.buffers())  # and what was made under no_grad
        self._aliases: set[torch.Tensor] = set()  # detached, but sharing a tensor's memory

    def __torch_function__(
        self, function: Callable[..., Any], _: object, args: Any = (), kwargs: Any = None
    ) -> Any:
        given = tree_map_only(torch.Tensor, self._operand, (args, kwargs or {}))
        if function in (torch.Tensor.data.__set__, torch.Tensor.detach_, torch.detach_):
            self._causes.append(Cause(_UNSEEN, current_place()))
            return None if args[1:] else args[0]
        flags = function in (torch.Tensor.requires_grad.__set__, torch.Tensor.requires_grad_)
        if flags and isinstance(args[0], torch.nn.Parameter):
            self._causes.append(
                Cause("requires_grad is set in forward; set it before", current_place())
            )
        if function is torch.Tensor.register_hook:
            self._causes.append(Cause("a hook on gradients; remove it", current_place()))
        if function in (torch.Tensor.detach, torch.detach, torch.Tensor.data.__get__):
            return self._detached(given[0][0])
        watched = [(x, x._version) for x in _tensors(given) if {x, x._base} & self._aliases]
        result = function(*given[0], **given[1])
        if any(x._version != version for x, version in watched):
            self._causes.append(Cause(_UNSEEN, current_place()))
        if args and result is given[0][0] and isinstance(result, torch.Tensor):
            return args[0]  # nothing was done, as by `contiguous`, so the gradient goes on
        if not torch.is_grad_enabled():
            self._constant.update(x for x in _tensors(result) if not x.requires_grad)
        return result

    def _operand(self, x: torch.Tensor) -> torch.Tensor:
        x = self._traced.get(x, x)
        return x if torch.is_grad_enabled() else self._detached(x)

    def _detached(self, x: torch.Tensor) -> torch.Tensor:
        if (x in self._constant and not x.requires_grad) or not _has_gradients(x):
            return x
        self._aliases.add(alias := x.detach())
        return alias


def _has_gradients(x: torch.Tensor) -> bool:
    return bool(x.is_floating_point() or x.is_complex())


def _tensors(values: object) -> list[torch.Tensor]:
    return [x for x in tree_leaves(values) if isinstance(x, torch.Tensor)]
