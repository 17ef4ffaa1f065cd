"""How layers declare the arrays that a model will hold for them."""

import inspect
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, NoReturn

from sparkdl import _checks, graph
from sparkdl.graph import Builder, Shape, Type, Value
from sparkdl.language import Tensor
from sparkdl.language.missing import MissingOperation, users_line
from sparkdl.language.recorder import Recorder, current
from sparkdl.nn.init import Initializer, constant, uniform, zeros
from sparkdl.nn.module import Module
from sparkdl.optim import L1L2


@dataclass(frozen=True)
class _Treatment:
    """What a user may choose for a parameter."""

    regularizer: L1L2 | None = None
    grad_scale: float = 1.0
    init: Initializer | None = None

    def checked(self, prefix: str) -> "_Treatment":
        if self.regularizer is not None:
            _checks.instance(f"{prefix}regularizer", self.regularizer, L1L2, "an optim.L1L2")
        if self.init is not None:
            _checks.instance(f"{prefix}init", self.init, Initializer, "one made by nn.init")
        return replace(self, grad_scale=_checks.number(f"{prefix}grad_scale", self.grad_scale))

    def parameter(self, name: str, shape: Shape, default: Initializer) -> graph.Parameter:
        penalty, init = self.regularizer or L1L2(), (self.init or default)._distribution(shape)
        return graph.Parameter(
            name, shape, init, l1=penalty.l1, l2=penalty.l2, scale=self.grad_scale
        )

    def settings(self, prefix: str) -> Iterator[str]:
        for each in fields(self):
            if (value := getattr(self, each.name)) != each.default:
                yield f"{prefix}{each.name}={value!r}"


def within(fan: int) -> Initializer:
    """PyTorch's default for most weights and biases."""
    return uniform(-1 / math.sqrt(fan), 1 / math.sqrt(fan))


class Weighted(Module):
    """A layer with parameters. It takes, by keyword, `weight_regularizer`, `weight_grad_scale`
    and `weight_init`, and the same three for `bias`."""

    def __init__(self, **options: Any) -> None:
        keys = [each.name for each in fields(_Treatment)]
        known = [f"{role}_{key}" for role in ("weight", "bias") for key in keys]
        if options.keys() - known:  # the layer's own arguments may be what was meant
            known += inspect.signature(type(self)).parameters.keys() - options.keys()
            _checks.known_keywords(type(self).__name__, options, known)
        self._treatments = {
            prefix: _Treatment(
                **{key: options[prefix + key] for key in keys if prefix + key in options}
            ).checked(prefix)
            for prefix in ("weight_", "bias_")
        }

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("weight"):
            raise MissingOperation(
                f"a {type(self).__name__} does not hold its {name!r}{users_line()}: keep an "
                "nn.Parameter, and give it to a function such as F.linear or F.embedding"
            )
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def _parameter(self, name: str, shape: Shape, default: Initializer, **details: Any) -> Tensor:
        """`name` has "weight" or "bias" in it. `details` are fields of `graph.Parameter`."""
        treatment = self._treatments["bias_" if "bias" in name else "weight_"]
        declared = replace(treatment.parameter(name, shape, default), **details)
        return Tensor(current().add_parameter(self, declared))

    def _settings(self) -> Iterator[str]:
        yield from super()._settings()
        for prefix, treatment in self._treatments.items():
            yield from treatment.settings(prefix)


def statistic(owner: Module, name: str, shape: Shape, start: float) -> Tensor:
    init = constant(start)._distribution(shape)
    declared = graph.Parameter(name, shape, init, statistic=True)
    return Tensor(current().add_parameter(owner, declared))


class Parameter(Tensor):
    """A trainable array of your own, to keep as a module's attribute and use in `forward`.

    It takes a shape, not values: the model holds those. They start at zero unless `init` is given.
    """

    def __init__(
        self,
        shape: int | Sequence[int],
        init: Initializer | None = None,
        *,
        regularizer: L1L2 | None = None,
        grad_scale: float = 1.0,
    ) -> None:
        treatment = _Treatment(regularizer, grad_scale, init).checked("")
        self._declared = treatment.parameter("", _checks.sizes("shape", shape), zeros())

    @property
    def _type(self) -> Type:  # type: ignore[override]
        """No attribute, since a saved estimator holds only the declaration."""
        return Type("float", self._declared.shape)

    def _value(self, builder: Builder | None = None) -> Value:
        return current().add_parameter(self, self._declared)

    def __eq__(self, other: object) -> Any:
        """Outside `forward` it compares declarations, as modules do."""
        if isinstance(Builder.current(), Recorder):
            return super().__eq__(other)
        return isinstance(other, Parameter) and other._declared == self._declared

    def __ne__(self, other: object) -> Any:
        equal = self == other
        return ~equal if isinstance(equal, Tensor) else not equal

    def __hash__(self) -> int:
        return hash(self._declared)

    def __repr__(self) -> str:
        return f"Parameter({self.shape})"
