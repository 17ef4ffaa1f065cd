"""Users' own operations, which are known by name and run as NumPy code between kernels."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np

from sparkdl.graph import Array, Emitter, Gradients, Lowered, Primitive, Shape, View

REGISTRY: dict[str, type[Any]] = {}


def construct(name: str, configuration: str) -> Any:
    if name not in REGISTRY:
        raise ValueError(
            f"{name!r} is not registered: import the module with its @nn.register({name!r}) first"
        )
    try:
        return REGISTRY[name](**json.loads(configuration))
    except TypeError as error:
        raise ValueError(f"{name!r} cannot be made from {configuration}: {error}") from error


def identify(instance: object) -> tuple[str, str]:
    """What `construct` takes to make `instance` again."""
    for name, kind in REGISTRY.items():
        if kind is type(instance):
            return name, vars(instance)["_configuration"]
    raise ValueError(f'expected {type(instance).__name__} to be marked @nn.register("a name")')


def read_only(array: Array) -> Array:
    view = array.view()
    view.flags.writeable = False
    return view


def store(out: Array, result: Array, source: str) -> None:
    if (got := np.shape(result)) != out.shape:
        raise ValueError(f"{source}: expected a result of shape {out.shape}, got {got}")
    out[...] = result


@dataclass(frozen=True)
class Registered(Primitive, name="registered"):
    key: str
    configuration: str  # the constructor's arguments, as JSON

    def lower(self, emit: Emitter, *operands: View) -> Lowered:
        function = construct(self.key, self.configuration)
        source = type(function).__name__

        def forward(inputs: list[Array], out: Array) -> None:
            store(out, function.compute(*map(read_only, inputs)), f"{source}.compute")

        def differentiate(inputs: list[Array], dy: Array, outs: list[Array | None]) -> None:
            results = function.gradients(read_only(dy), *map(read_only, inputs))
            results = results if isinstance(results, tuple | list) else [results]
            if len(results) != len(outs):
                raise ValueError(
                    f"{source}.gradients: expected {len(outs)} gradients, got {len(results)}"
                )
            for out, result in zip(outs, results, strict=True):
                if out is not None:
                    gradient = np.zeros_like(out) if result is None else result
                    store(out, gradient, f"{source}.gradients")

        def backward(dy: View) -> Gradients:
            outs = [emit.gradient(operand) for operand in operands]
            emit.call(differentiate, inputs=list(operands), dy=dy, outs=outs)
            return outs

        shape: Shape = tuple(function.output_shape(*(operand.shape for operand in operands)))
        y = emit.new(shape)
        emit.call(forward, inputs=list(operands), out=y)
        return y, backward
