from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from typing import Any, TypeVar

from sparkdl import _checks
from sparkdl.nn.module import Module

__all__ = ["Identity", "ModuleDict", "ModuleList", "Sequential"]

C = TypeVar("C", bound="_Listed")
_Named = Mapping[str, Module] | Iterable[tuple[str, Module]]


class _Container(Module):
    def __init__(self, named: Iterable[tuple[object, object]]) -> None:
        self._layers: dict[str, Module] = {}
        for name, layer in named:
            self._add(str(name), layer)

    def _add(self, name: str, layer: object) -> None:
        if not name or "." in name or name.startswith("%") or name in self._layers:
            _checks.refuse("a layer's name", "a new one with no dot and no leading %", name)
        self._layers[name] = _checks.instance(f"layer {name}", layer, Module, "an nn.Module")

    def named_children(self) -> Iterator[tuple[str, Module]]:
        yield from self._layers.items()
        yield from super().named_children()

    def __len__(self) -> int:
        return len(self._layers)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, _Container):
            return NotImplemented
        return super().__eq__(other) is True and list(self._layers) == list(other._layers)

    __hash__ = Module.__hash__


class _Listed(_Container):
    def append(self: C, module: Module) -> C:
        self._add(str(len(self)), module)
        return self

    def extend(self: C, modules: Iterable[Module]) -> C:
        for module in modules:
            self.append(module)
        return self

    def __iter__(self) -> Iterator[Module]:
        return iter(self._layers.values())

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return Sequential(dict(list(self._layers.items())[index]))
        return list(self)[index]

    def __setitem__(self, index: int, module: Module) -> None:
        name = list(self._layers)[index]
        self._layers[name] = _checks.instance(f"layer {name}", module, Module, "an nn.Module")


class Sequential(_Listed):
    """Calls its layers in turn. They are named by position, or by the keys of one mapping."""

    def __init__(self, *layers: Module | Mapping[str, Module]) -> None:
        named = layers[0] if len(layers) == 1 else None
        super().__init__(named.items() if isinstance(named, Mapping) else enumerate(layers))

    def forward(self, *inputs: Any) -> Any:
        for layer in self:
            inputs = (layer(*inputs),)
        return inputs[0] if len(inputs) == 1 else inputs


class ModuleList(_Listed):
    """Holds layers, named by position, for a `forward` of your own to call."""

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        if not isinstance(modules, Iterable | None):
            _checks.refuse("modules", "a list of layers", modules)
        super().__init__(enumerate(modules or ()))


class ModuleDict(_Container):
    """Holds layers by name, in the order in which they came, for a `forward` of your own."""

    def __init__(self, modules: _Named | None = None) -> None:
        super().__init__(())
        self.update(() if modules is None else modules)

    def update(self, modules: _Named) -> None:
        pairs = modules.items() if isinstance(modules, Mapping | ModuleDict) else modules
        for pair in pairs if isinstance(pairs, Iterable) else [pairs]:
            if not (isinstance(pair, tuple | list) and len(pair) == 2):
                _checks.refuse("modules", "a mapping from names to layers", modules)
            self[pair[0]] = pair[1]

    def keys(self) -> KeysView[str]:
        return self._layers.keys()

    def values(self) -> ValuesView[Module]:
        return self._layers.values()

    def items(self) -> ItemsView[str, Module]:
        return self._layers.items()

    def __iter__(self) -> Iterator[str]:
        return iter(self._layers)

    def __getitem__(self, name: str) -> Any:
        return self._layers[name]

    def __getattr__(self, name: str) -> Any:
        if name not in vars(self).get("_layers", ()):
            raise AttributeError(f"the ModuleDict has no layer {name!r}")
        return self[name]

    def __setitem__(self, name: str, module: Module) -> None:
        if _checks.instance("a layer's name", name, str, "text") in self._layers:
            self._layers[name] = _checks.instance(f"layer {name}", module, Module, "an nn.Module")
        else:
            self._add(name, module)


class Identity(Module):
    def forward(self, x: Any) -> Any:
        return x
