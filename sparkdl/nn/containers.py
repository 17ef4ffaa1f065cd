from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeVar

from sparkdl import _checks
from sparkdl.nn.module import Module

C = TypeVar("C", bound="_Container")


class _Container(Module):
    def __init__(self, named: Iterable[tuple[object, object]]) -> None:
        self._layers: dict[str, Module] = {}
        for name, layer in named:
            self._add(str(name), layer)

    def _add(self, name: str, layer: object) -> None:
        if not name or "." in name or name.startswith("%") or name in self._layers:
            _checks.refuse("a layer's name", "a new one with no dot and no leading %", name)
        self._layers[name] = _checks.instance(f"layer {name}", layer, Module, "an nn.Module")

    def append(self: C, module: Module) -> C:
        self._add(str(len(self)), module)
        return self

    def extend(self: C, modules: Iterable[Module]) -> C:
        for module in modules:
            self.append(module)
        return self

    def named_children(self) -> Iterator[tuple[str, Module]]:
        yield from self._layers.items()
        yield from super().named_children()

    def __len__(self) -> int:
        return len(self._layers)

    def __iter__(self) -> Iterator[Module]:
        return iter(self._layers.values())

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return Sequential(dict(list(self._layers.items())[index]))
        return list(self)[index]

    def __setitem__(self, index: int, module: Module) -> None:
        name = list(self._layers)[index]
        self._layers[name] = _checks.instance(f"layer {name}", module, Module, "an nn.Module")

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, _Container):
            return NotImplemented
        return super().__eq__(other) is True and list(self._layers) == list(other._layers)

    __hash__ = Module.__hash__


class Sequential(_Container):
    """Calls its layers in turn. They are named by position, or by the keys of one mapping."""

    def __init__(self, *layers: Module | Mapping[str, Module]) -> None:
        named = layers[0] if len(layers) == 1 else None
        super().__init__(named.items() if isinstance(named, Mapping) else enumerate(layers))

    def forward(self, *inputs: Any) -> Any:
        for layer in self:
            inputs = (layer(*inputs),)
        return inputs[0] if len(inputs) == 1 else inputs


class ModuleList(_Container):
    """Holds layers, named by position, for a `forward` of your own to call."""

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        if not isinstance(modules, Iterable | None):
            _checks.refuse("modules", "a list of layers", modules)
        super().__init__(enumerate(modules or ()))


class Identity(Module):
    def forward(self, x: Any) -> Any:
        return x
