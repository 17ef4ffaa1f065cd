"""The values that `forward` works with, which have a dtype and a shape but no numbers."""

import functools
import inspect
import math
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, NoReturn, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from sparkdl import _checks
from sparkdl.graph import Builder, DType, Primitive, Size, Type, Value, axis_of
from sparkdl.language.missing import refuse_missing, users_line
from sparkdl.primitives.elementwise import Cast, Constant, Elementwise
from sparkdl.primitives.movement import Concatenate, Expand
from sparkdl.primitives.reductions import Reduce

Axes = int | Sequence[int]
F = TypeVar("F", bound=Callable[..., Any])
_Operator = Callable[["Tensor", Any], "Tensor"]

FUNCTIONS: dict[str, Callable[..., Any]] = {}  # what `sparkdl.ops` offers

_ALIASES = {"axis": "dim", "keepdims": "keepdim"}  # NumPy's keywords, which PyTorch takes too
_WIDTH = {"bool": 0, "int64": 1, "float": 2}
_KINDS: dict[str, DType] = {"b": "bool", "i": "int64", "u": "int64", "f": "float"}


class Tensor:
    """A traced value, with the batch on its first axis. Methods take PyTorch's arguments."""

    __array_ufunc__ = None  # so that `array * tensor` comes here
    __hash__ = object.__hash__

    __add__: ClassVar[_Operator]
    __radd__: ClassVar[_Operator]
    __sub__: ClassVar[_Operator]
    __rsub__: ClassVar[_Operator]
    __mul__: ClassVar[_Operator]
    __rmul__: ClassVar[_Operator]
    __truediv__: ClassVar[_Operator]
    __rtruediv__: ClassVar[_Operator]
    __floordiv__: ClassVar[_Operator]
    __mod__: ClassVar[_Operator]
    __pow__: ClassVar[_Operator]
    __rpow__: ClassVar[_Operator]
    __matmul__: ClassVar[_Operator]
    __and__: ClassVar[_Operator]
    __or__: ClassVar[_Operator]
    __xor__: ClassVar[_Operator]
    __lt__: ClassVar[_Operator]
    __le__: ClassVar[_Operator]
    __gt__: ClassVar[_Operator]
    __ge__: ClassVar[_Operator]
    __eq__: ClassVar[Callable[["Tensor", Any], Any]]
    __ne__: ClassVar[Callable[["Tensor", Any], Any]]
    __getitem__: ClassVar[_Operator]
    __setitem__: ClassVar[Callable[["Tensor", Any, Any], None]]
    __neg__: ClassVar[Callable[["Tensor"], "Tensor"]]
    __invert__: ClassVar[Callable[["Tensor"], "Tensor"]]

    # The tensors that would share its memory in PyTorch, if there ever were any.
    _sharing: "list[weakref.ref[Tensor]] | tuple[()]" = ()

    def __init__(self, value: Value) -> None:
        self._type: Type = value

    def _value(self, builder: Builder | None = None) -> Value:
        assert isinstance(self._type, Value)
        return (builder or Builder.current()).own(self._type)

    def _is_of(self, builder: Builder) -> bool:
        return isinstance(self._type, Value) and self._type.builder is builder

    def _viewing(self, base: "Tensor") -> "Tensor":
        self._sharing = base._sharing = base._sharing or [weakref.ref(base)]
        self._sharing.append(weakref.ref(self))
        return self

    @property
    def shape(self) -> tuple[Any, ...]:
        """Integers, but for the batch size, which can only be multiplied and put in a shape."""
        return self._type.shape

    @property
    def dtype(self) -> DType:
        return self._type.dtype

    @property
    def device(self) -> str:
        return "cpu"

    @property
    def ndim(self) -> int:
        return len(self._type.shape)

    @property
    def T(self) -> "Tensor":
        return self.permute(*reversed(range(self.ndim)))

    @property
    def mT(self) -> "Tensor":
        return self.transpose(-2, -1)

    def dim(self) -> int:
        return self.ndim

    def size(self, dim: int | None = None) -> Any:
        return self.shape if dim is None else self.shape[self._axis(dim)]

    def numel(self) -> Any:
        return math.prod(self.shape)

    def is_floating_point(self) -> bool:
        return self.dtype == "float"

    def __len__(self) -> int:
        return range(self.size(0)).stop

    def __iter__(self) -> Iterator["Tensor"]:
        return (self[i] for i in range(self.shape[self._row_axis(0)]))

    def __getattr__(self, name: str) -> Callable[..., "Tensor"]:
        refuse_missing("a tensor", name, dir(Tensor))

    def _no_values(self, *_: object, **__: object) -> NoReturn:
        raise ValueError("forward is traced once with no numbers, so it cannot test or read values")

    __bool__ = __float__ = __int__ = __array__ = _no_values

    @classmethod
    def __torch_function__(cls, function: Any, *_: object, **__: object) -> NoReturn:
        raise ValueError(
            f"PyTorch's {function.__name__} cannot take a tensor of sparkdl{users_line()}: use "
            "sparkdl.ops, or import the code with sparkdl.from_torch or losses.from_torch"
        )

    def __repr__(self) -> str:
        return f"Tensor(shape={self.shape}{f', dtype={self.dtype}' * (self.dtype != 'float')})"

    def _axis(self, dim: object) -> int:
        if type(dim) is not int:
            dim = _checks.integer("dim", dim, -_checks.LARGEST_INTEGER)
        return axis_of(dim, self.ndim)

    def _row_axis(self, dim: object) -> int:
        """An axis to work along. Rows go to different workers, so it cannot be the batch's."""
        axis = self._axis(dim)
        if isinstance(self.shape[axis], Size) and not Builder.current().rows_may_meet:
            raise ValueError(f"expected an axis within a row, got {dim}, which is the batch axis")
        return axis


Operand = Tensor | ArrayLike


def _offered(name: str, body: Callable[..., Any]) -> Callable[..., Any]:
    """`body` as users call it. Arguments that it lacks are refused as a missing operation is."""

    @functools.wraps(body)
    def call(*arguments: Any, **keywords: Any) -> Any:
        keywords = {_ALIASES.get(key, key): each for key, each in keywords.items()}
        try:
            return body(*arguments, **keywords)
        except TypeError:
            try:
                inspect.signature(body).bind(*arguments, **keywords)
            except TypeError as error:
                raise _checks.ArgumentError(f"{name}: {error}{users_line()}") from None
            raise

    call.__name__ = call.__qualname__ = name
    return call


def function(body: F) -> F:
    """Offer it in `sparkdl.ops`."""
    FUNCTIONS[body.__name__] = _offered(body.__name__, body)
    return body


def method_named(*names: str) -> Callable[[F], F]:
    def attach(body: F) -> F:
        for name in names:
            setattr(Tensor, name, body if name.startswith("__") else _offered(name, body))
        return body

    return attach


def method(body: F) -> F:
    """Offer it in `sparkdl.ops`, and as a method of tensors."""
    return function(method_named(body.__name__)(body))


def operator(name: str) -> Callable[[F], F]:
    """Make it Python's operator `name`, with a tensor on either side."""

    def attach(body: F) -> F:
        method_named(f"__r{name}__")(lambda right, left: body(left, right))
        return method_named(f"__{name}__")(body)

    return attach


def unpacked(arguments: tuple[Any, ...]) -> Sequence[Any]:
    """Sizes or axes, which may be given apart or as one sequence."""
    return arguments[0] if len(arguments) == 1 and isinstance(arguments[0], Sequence) else arguments


def dtype_of(operand: Operand) -> DType:
    if isinstance(operand, Tensor):
        return operand._type.dtype
    if isinstance(operand, Size):
        return "int64"
    kind = "f" if type(operand) is float else np.asarray(operand).dtype.kind
    if kind not in _KINDS:
        _checks.refuse("operand", "a tensor, a number or an array of numbers", operand)
    return _KINDS[kind]


def as_tensor(operand: Operand, dtype: DType | None = None) -> Tensor:
    """Numbers and arrays become constants of the network."""
    if isinstance(operand, Tensor):
        if dtype is None or dtype == operand._type.dtype:
            return operand
        if dtype == "bool":
            return apply(Elementwise("ne"), operand, as_tensor(0, operand.dtype))
        return apply(Cast(dtype), operand)
    own = dtype_of(operand)
    dtype = dtype or own
    if isinstance(operand, Size):
        return as_tensor(_counted(operand), dtype)
    if dtype == "float" and isinstance(operand, int | float):
        return apply(Constant((), (float(operand),)))
    values = np.asarray(operand).astype({"float": np.float64, "int64": np.int64}.get(dtype, bool))
    listed = (values.view(np.uint8) if dtype == "bool" else values).ravel().tolist()
    return apply(Constant(values.shape, tuple(listed), dtype))


def _counted(size: Size) -> Tensor:
    if not Builder.current().rows_may_meet:
        size.__index__()
    return apply(Reduce("sum", (0,), False), apply(Expand((size,)), as_tensor(1)))


def promoted(*operands: Operand, least: DType = "bool") -> list[Tensor]:
    """In one dtype, the widest among them: bool, then int64, then float."""
    dtype = max(least, *map(dtype_of, operands), key=_WIDTH.__getitem__)
    return [as_tensor(operand, dtype) for operand in operands]


def apply_all(primitive: Primitive, *operands: Operand | None) -> list[Tensor]:
    """Operands that the primitive takes as floats are cast."""
    builder = Builder.current()
    values = []
    for i, operand in enumerate(operands):
        dtype: DType | None = None if primitive.any_dtype or i in primitive.indices else "float"
        values.append(None if operand is None else as_tensor(operand, dtype)._value(builder))
    results = [Tensor(value) for value in builder.add(primitive, values)]
    if (
        primitive.only_moves
        and not isinstance(primitive, Concatenate)
        and isinstance(operands[0], Tensor)
    ):
        results[0]._viewing(operands[0])
    return results


def apply(primitive: Primitive, *operands: Operand | None) -> Tensor:
    """The primitive's first result."""
    return apply_all(primitive, *operands)[0]
