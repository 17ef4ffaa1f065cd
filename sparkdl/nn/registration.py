"""Operations and losses of your own, with their own backward."""

import functools
import inspect
import json
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from sparkdl import _checks
from sparkdl._losses.built_in import BUILT_IN
from sparkdl._losses.loss import Loss
from sparkdl.graph import Array, Shape
from sparkdl.language import Tensor, apply
from sparkdl.nn.module import Module
from sparkdl.primitives.registered import REGISTRY, Registered, identify

T = TypeVar("T", bound=type[Any])


class Function(Module):
    """A primitive written in NumPy. Register the subclass with `@nn.register("name")`.

    Its arrays are read-only batches. Weights come in as inputs, from `nn.Parameter`.
    """

    def output_shape(self, *shapes: Shape) -> Shape:
        """Given the inputs' shapes, batch axis included. By default, the first one's."""
        return shapes[0]

    def compute(self, *inputs: Array) -> Array:
        raise ValueError(f"{type(self).__name__} needs a method compute(*inputs)")

    def gradients(self, grad_output: Array, *inputs: Array) -> Array | Sequence[Array | None]:
        """The gradient of each input. None stands for zeros."""
        raise ValueError(f"{type(self).__name__} needs a method gradients(grad_output, *inputs)")

    def forward(self, *inputs: Tensor) -> Tensor:
        return apply(Registered(*identify(self)), *inputs)


def register(name: str) -> Callable[[T], T]:
    """Make a subclass of `nn.Function` or `losses.Loss` known by `name`.

    Only the name and the constructor's arguments, which must be JSON, are saved or sent. So the
    class's module must be importable on the executors, and imported before `sparkdl.load`.
    """
    if not isinstance(name, str) or not name or name in BUILT_IN:
        _checks.refuse("name", "a name that no built-in loss has", name)

    def decorate(kind: T) -> T:
        if not (isinstance(kind, type) and issubclass(kind, Function | Loss)):
            _checks.refuse("register", "a subclass of nn.Function or losses.Loss", kind)
        for method in ("compute", "gradient") if issubclass(kind, Loss) else ():
            if not hasattr(kind, method):
                raise ValueError(f"{kind.__name__} needs a method {method}(output, target)")
        known = REGISTRY.get(name, kind)
        if (known.__module__, known.__qualname__) != (kind.__module__, kind.__qualname__):
            raise ValueError(f"{name!r} is already registered, for {known.__qualname__}")
        kind.__init__ = _remembering(kind)  # type: ignore[method-assign]
        REGISTRY[name] = kind
        return kind

    return decorate


def _remembering(kind: type[Any]) -> Callable[..., None]:
    """The class's constructor, made to keep its arguments as JSON."""
    construct = kind.__init__ if kind.__init__ is not object.__init__ else lambda self: None
    signature = inspect.signature(construct)

    @functools.wraps(construct)
    def remember(self: object, /, *values: object, **named: object) -> None:
        construct(self, *values, **named)
        given = zip(list(signature.parameters)[1:], values, strict=False)
        try:
            configuration = json.dumps(dict(given) | named, sort_keys=True)
            signature.bind(self, **json.loads(configuration))
        except TypeError as error:
            raise ValueError(
                f"{kind.__name__}: expected named arguments that JSON can hold: {error}"
            ) from None
        object.__setattr__(self, "_configuration", configuration)

    return remember
