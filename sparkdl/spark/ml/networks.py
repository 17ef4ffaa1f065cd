"""An untraced network as JSON, for an estimator that does not know its input's shape yet.

One of our layers is its constructor's arguments. Any other Module is its class's name and its
attributes. Reading imports nothing and runs no code of the user's: the class must be there already.
"""

import inspect
from collections.abc import Iterator
from typing import Any

import numpy as np

from sparkdl import graph, nn, optim
from sparkdl.nn.parameters import Weighted, _Treatment

_LAYERS = {
    name: kind
    for name in nn.__all__
    if isinstance(kind := getattr(nn, name), type)
    and issubclass(kind, nn.Module)
    and not name.startswith(("Transformer", "ModuleDict"))  # which do not keep their arguments
}
_PARTS = {
    "Declaration": graph.Parameter,
    "Distribution": graph.Distribution,
    "Initializer": nn.init.Initializer,
    "L1L2": optim.L1L2,
    "Parameter": nn.Parameter,
    "Treatment": _Treatment,
}


def has_own_classes(network: nn.Module) -> bool:
    children = (child for _, child in network.named_children())
    return type(network) not in _LAYERS.values() or any(map(has_own_classes, children))


def to_config(network: nn.Module) -> Any:
    return _write(network, [])


def from_config(config: Any) -> nn.Module:
    network = _read(config, [])
    if not isinstance(network, nn.Module):
        raise ValueError(f"expected a network, got a {type(network).__name__}")
    return network


def _write(value: Any, seen: list[Any]) -> Any:
    """`seen` lists the objects written so far. A shared layer is its number there."""
    kind = type(value)
    if value is None or kind in (bool, int, float, str):
        return value
    if kind in (list, tuple):
        return {kind.__name__: [_write(each, seen) for each in value]}
    if kind is dict:
        return {"dict": [[_write(key, seen), _write(each, seen)] for key, each in value.items()]}
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
        return {"array": value.tolist(), "dtype": value.dtype.name}
    for number, earlier in enumerate(seen):
        if earlier is value:
            return {"same": number}
    parts = {part: name for name, part in _PARTS.items()}
    if kind in _LAYERS.values():
        config = {"layer": kind.__name__, "frozen": value.frozen is True}
        members = _arguments(value)
    elif kind in parts or isinstance(value, nn.Module):
        config, members = {"class": parts.get(kind) or _name(kind)}, vars(value)
    else:
        raise ValueError(
            f"network: cannot save its attribute of type {kind.__name__}. Set inputShape, so that "
            "the traced network can be saved instead"
        )
    config["members"] = {name: _write(each, seen) for name, each in members.items()}
    seen.append(value)
    return config


def _arguments(layer: nn.Module) -> dict[str, Any]:
    if isinstance(layer, nn.Sequential):
        return {"layers": dict(layer.named_children())}
    if isinstance(layer, nn.ModuleList):
        return {"modules": list(layer)}
    named = inspect.signature(type(layer)).parameters
    arguments = {name: value for name, value in vars(layer).items() if name in named}
    for prefix, treatment in layer._treatments.items() if isinstance(layer, Weighted) else ():
        if treatment != _Treatment():
            arguments |= {prefix + key: value for key, value in vars(treatment).items()}
    return arguments


def _read(config: Any, seen: list[Any]) -> Any:
    made: Any
    match config:
        case None | bool() | int() | float() | str():
            return config
        case {"list": list(items)}:
            return [_read(each, seen) for each in items]
        case {"tuple": list(items)}:
            return tuple(_read(each, seen) for each in items)
        case {"dict": list(pairs)}:
            return {_read(key, seen): _read(each, seen) for key, each in pairs}
        case {"array": values, "dtype": str(dtype)} if np.dtype(dtype).kind in "biuf":
            return np.array(values, dtype)[()]
        case {"same": int(number)}:
            return seen[number]
        case {"layer": str(name), "frozen": frozen, "members": dict(members)} if name in _LAYERS:
            arguments = {key: _read(each, seen) for key, each in members.items()}
            layers = [arguments.pop("layers")] if name == "Sequential" else []
            made = _LAYERS[name](*layers, **arguments).freeze(frozen)
        case {"class": str(name), "members": dict(members)}:
            made = object.__new__(_PARTS.get(name) or _defined(name))
            vars(made).update({key: _read(each, seen) for key, each in members.items()})
        case _:
            raise ValueError(f"unknown part of a network: {str(config)[:80]}")
    seen.append(made)
    return made


def _name(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"


def _defined(name: str) -> type[Any]:
    """The latest, since a notebook defines a class again each time that its cell runs."""
    found = [kind for kind in _subclasses(nn.Module) if _name(kind) == name]
    if not found:
        raise ValueError(
            f"its network has a {name}: import that class first. An estimator that is saved with "
            "inputShape set does not need it"
        )
    return found[-1]


def _subclasses(kind: type[object]) -> Iterator[type]:
    for each in kind.__subclasses__():
        yield each
        yield from _subclasses(each)
