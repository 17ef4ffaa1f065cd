"""Users' own operations, which are known by name and run as NumPy code between kernels."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sparkdl.graph import Array, Emitter, Primitive, Size, Type, View
from sparkdl.graph.types import resolved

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
    """An `nn.Function`."""

    key: str
    configuration: str  # the constructor's arguments, as JSON

    def infer(self, *operands: Type) -> Type:
        """The user's method works on plain numbers, so it is asked at two sizes of the batch."""
        method = construct(self.key, self.configuration).output_shape
        small, large = (
            map(int, method(*(resolved(x.shape, {"batch": rows}) for x in operands)))
            for rows in (2, 3)
        )
        named = {n.factor: n for x in operands for n in x.shape if isinstance(n, Size)}
        pairs = zip(small, large, strict=True)
        shape = (a if a == b else named.get(b - a, Size(("batch",), b - a)) for a, b in pairs)
        return Type("float", tuple(shape))

    def lower(self, emit: Emitter, *operands: View) -> View:
        function = construct(self.key, self.configuration)

        def compute(inputs: list[Array], out: Array) -> None:
            result = function.compute(*map(read_only, inputs))
            store(out, result, f"{type(function).__name__}.compute")

        y = emit.result()
        emit.call(compute, inputs=list(operands), out=y)
        return y

    def gradients(self, function: Any, dy: Array, *inputs: Array) -> Any:
        return function.gradients(dy, *inputs)


@dataclass(frozen=True)
class RegisteredLoss(Registered, name="registered_loss"):
    """Each row's loss, from an output and a label of any dtype."""

    any_dtype = True

    def infer(self, *operands: Type) -> Type:
        return Type("float", operands[0].shape[:1])

    def gradients(self, function: Any, dy: Array, *inputs: Array) -> Any:
        rows = np.empty_like(inputs[0])
        store(rows, function.gradient(*inputs), f"{type(function).__name__}.gradient")
        return [(rows.T * dy).T, None]


@dataclass(frozen=True)
class RegisteredGradient(Primitive):
    """Gives a gradient for each operand of `forward`."""

    forward: Registered
    any_dtype = True

    def infer(self, dy: Type, *operands: Type) -> Sequence[Type]:
        return [Type("float", operand.shape) for operand in operands]

    def lower(self, emit: Emitter, *operands: View) -> Sequence[View | None]:
        function = construct(self.forward.key, self.forward.configuration)

        def differentiate(given: list[Array], outs: list[Array | None]) -> None:
            results = self.forward.gradients(function, *map(read_only, given))
            source = f"{type(function).__name__}.gradients"
            results = results if isinstance(results, tuple | list) else [results]
            if len(results) != len(outs):
                raise ValueError(f"{source}: expected {len(outs)} gradients, got {len(results)}")
            for out, result in zip(outs, results, strict=True):
                if out is not None:
                    store(out, np.zeros_like(out) if result is None else result, source)

        outs = [emit.optional(i) for i in range(len(operands) - 1)]
        emit.call(differentiate, given=list(operands), outs=outs)
        return outs
