import functools
import inspect
from collections.abc import Iterator
from typing import Any, TypeVar

import numpy as np

from sparkdl import _checks
from sparkdl.graph import Builder
from sparkdl.language import Operand, Tensor, as_tensor
from sparkdl.language.missing import users_line
from sparkdl.language.recorder import Recorder, current
from sparkdl.nn.buffers import Buffer, values_of

M = TypeVar("M", bound="Module")


class _Mode:
    """`self.training`. It is no property, so that a module may keep an attribute of that name."""

    def __get__(self, module: object, kind: object = None) -> bool:
        recorder = Builder.current()
        return recorder.training if isinstance(recorder, Recorder) else True


class Module(metaclass=_checks.Checked):
    """A layer, or a network of them: a description that holds no weights.

    Make layers in `__init__`, as attributes, and call them in `forward`, which is traced once.
    Two modules are equal when they are configured alike; they share weights only if they are
    the same object.
    """

    forward: Any
    frozen = False
    training = _Mode()

    def __call__(self, *inputs: Any, **options: Any) -> Any:
        with current().inside(self):
            if not hasattr(self, "forward"):
                raise ValueError("expected a Module with a forward method")
            signature = _signature(self.forward)
            try:
                bound = signature.bind(*inputs, **options)
            except TypeError as error:
                raise ValueError(f"forward got {len(inputs)} inputs: {error}") from None
            for name, value in bound.arguments.items():
                parameter = signature.parameters[name]
                single = (
                    parameter.annotation is Tensor and parameter.kind != parameter.VAR_POSITIONAL
                )
                if single and not isinstance(value, Tensor):
                    raise ValueError(f"expected a tensor, got a {type(value).__name__}")
            return self.forward(*inputs, **options)

    def freeze(self: M, frozen: bool = True) -> M:
        """Models made afterwards keep this module's weights as they are, and compute no gradient
        for them. Its batch norms use their running statistics, and leave them alone."""
        if not isinstance(self.frozen, bool):
            raise ValueError("cannot freeze a module that has a member named `frozen`: rename it")
        self.frozen = _checks.flag("frozen", frozen)
        return self

    def register_buffer(self, name: str, tensor: Operand | None, persistent: bool = True) -> None:
        """Keep values that do not train as the attribute `name`. They are in the model's
        `state_dict` if `persistent`, and are otherwise constants of the network."""
        if not (isinstance(name, str) and name.isidentifier()):
            _checks.refuse("name", "an attribute's name", name)
        kept = Buffer if _checks.flag("persistent", persistent) else as_tensor
        setattr(self, name, None if tensor is None else kept(tensor))

    def __setattr__(self, name: str, value: object) -> None:
        held = vars(self).get(name)
        if (
            isinstance(held, Buffer)
            and value is not held
            and isinstance(Builder.current(), Recorder)
        ):
            raise ValueError(
                f"cannot change the buffer {name!r} in forward{users_line()}: "
                "it is traced once, and keeps nothing from one batch to the next"
            )
        super().__setattr__(name, value)

    def named_children(self) -> Iterator[tuple[str, "Module"]]:
        return ((name, value) for name, value in vars(self).items() if isinstance(value, Module))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Module) or type(other) is not type(self):
            return NotImplemented
        mine, theirs = ({"frozen": False} | vars(module) for module in (self, other))
        return mine.keys() == theirs.keys() and all(_same(mine[key], theirs[key]) for key in mine)

    def __hash__(self) -> int:
        return hash(type(self))

    def __repr__(self) -> str:
        lines = [f"({name}): {child!r}" for name, child in self.named_children()]
        settings = ", ".join(self._settings())
        if lines:
            body = "\n".join(filter(None, [settings, *lines]))
            settings = "\n  " + body.replace("\n", "\n  ") + "\n"
        return f"{type(self).__name__}({settings}){'.freeze()' if self.frozen is True else ''}"

    def _settings(self) -> Iterator[str]:
        """The constructor's arguments that are kept under their own names, but for defaults."""
        for name, parameter in inspect.signature(type(self)).parameters.items():
            value = vars(self).get(name, parameter.default)
            alike = value if isinstance(value, tuple) and value else (value,)
            if isinstance(value, Module) or all(_same(each, parameter.default) for each in alike):
                continue
            yield repr(value) if parameter.default is parameter.empty else f"{name}={value!r}"


def _signature(forward: Any) -> inspect.Signature:
    if inspect.ismethod(forward):
        return _signature_of_method(forward.__func__)
    return inspect.signature(forward)


@functools.lru_cache(maxsize=256)
def _signature_of_method(function: Any) -> inspect.Signature:
    return inspect.signature(functools.partial(function, None))


def _same(a: object, b: object) -> bool:
    if isinstance(a, Tensor) and isinstance(b, Tensor) and Tensor in (type(a), type(b)):
        return type(a) is type(b) and np.array_equal(values_of(a), values_of(b))
    if isinstance(a, Tensor) != isinstance(b, Tensor):
        return False
    if isinstance(a, Buffer) and isinstance(b, Buffer):
        a, b = a.values, b.values
    if isinstance(a, np.ndarray) or isinstance(b, np.ndarray):
        return np.array_equal(a, b)  # type: ignore[arg-type]
    return bool(a == b)
