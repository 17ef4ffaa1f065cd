"""Collects the nodes and parameters that a network's `forward` asks for."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import NoReturn

import numpy as np

from sparkdl.graph import Emitter, Input, Node, Parameter, Primitive, Shape, View

# Every value is traced at two batch sizes. An axis that differs between them holds the batch.
_PROBES = (2, 3)

_current: ContextVar["Recorder"] = ContextVar("recorder")


class LayerError(ValueError):
    """An error that already names its layer."""


@dataclass(frozen=True)
class Rows:
    """The size of an axis that is `factor` times the batch size, which tracing does not know."""

    factor: int = 1

    def __mul__(self, other: int) -> "Rows":
        return Rows(self.factor * other)

    __rmul__ = __mul__

    def __index__(self) -> NoReturn:
        raise ValueError("the batch size is not known while tracing: only reshape can take it")

    def __repr__(self) -> str:
        return "batch" if self.factor == 1 else f"batch*{self.factor}"


def current() -> "Recorder":
    recorder = _current.get(None)
    if recorder is None:
        raise ValueError(
            "layers hold no weights and do not run alone: use sparkdl.Model(network, input_shape)"
        )
    return recorder


class Recorder:
    """`names` gives the paths of each module and free parameter, by identity."""

    def __init__(self, names: Mapping[int, Sequence[str]]) -> None:
        self.nodes: list[Node] = []
        self.parameters: dict[tuple[int, str], Parameter] = {}
        self._names = names
        self._probes: list[tuple[Emitter, dict[str, View]]] = [
            (Emitter(np.float64, training=False), {}) for _ in _PROBES
        ]
        self._layer = ("", "")

    @contextmanager
    def active(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    @contextmanager
    def inside(self, module: object) -> Iterator[None]:
        outer = self._layer
        path, kind = self._names.get(id(module), outer[:1])[0], type(module).__name__
        self._layer = path, kind
        try:
            yield
        except LayerError:
            raise
        except ValueError as error:
            raise LayerError(f"{path or 'network'} ({kind}): {error}") from error
        finally:
            self._layer = outer

    def shape(self, value: str) -> tuple[int | Rows, ...]:
        small, large = (values[value].shape for _, values in self._probes)
        return tuple(a if a == b else Rows(b - a) for a, b in zip(small, large, strict=True))

    def add_input(self, index: int, shape: Shape) -> Input:
        declared = Input(f"%input{index}", shape)
        for rows, (emit, values) in zip(_PROBES, self._probes, strict=True):
            values[declared.name] = emit.new((rows, *shape))
        return declared

    def add_parameter(self, owner: object, wanted: Parameter) -> str:
        """Declare one of `owner`'s arrays. A second call for the same one shares it."""
        key = (id(owner), wanted.name)
        if known := self.parameters.get(key):
            if known.shape != wanted.shape:
                raise ValueError(
                    f"expected every use of this layer to need a {wanted.name} of shape "
                    f"{known.shape}, got one that needs {wanted.shape}"
                )
            return known.name
        if id(owner) not in self._names:
            raise ValueError(
                f"a {type(owner).__name__} has weights, so it must be an attribute of the network, "
                "made before forward (a list of layers goes in nn.ModuleList)"
            )
        name, *aliases = (".".join(filter(None, (p, wanted.name))) for p in self._names[id(owner)])
        self.parameters[key] = replace(wanted, name=name, aliases=tuple(aliases))
        for emit, values in self._probes:
            values[name] = emit.new(wanted.shape)
        return name

    def add_node(self, primitive: Primitive, inputs: Sequence[str | None]) -> tuple[str, ...]:
        node = Node(primitive, tuple(inputs), (), *self._layer)
        for emit, values in self._probes:
            try:
                outputs, _ = node.lower(emit, values)
            except ValueError as error:
                raise LayerError(error) from None
            names = tuple(f"%{len(self.nodes)}.{i}" for i in range(len(outputs)))
            values.update(zip(names, outputs, strict=True))
        self.nodes.append(replace(node, outputs=names))
        return names
