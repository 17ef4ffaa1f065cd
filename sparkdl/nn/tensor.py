"""The values that `forward` works with. They have shapes but no numbers."""

import math
import numbers
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from sparkdl import _checks
from sparkdl.graph import Primitive, axis_of
from sparkdl.nn.recorder import Rows, current
from sparkdl.primitives import movement
from sparkdl.primitives.activation import Activation
from sparkdl.primitives.arithmetic import Binary, Constant, Operator, Sum

Axes = int | Sequence[int]


class Tensor:
    """A traced value, with the batch on its first axis. Methods take PyTorch's arguments."""

    __array_ufunc__ = None  # so that `array * tensor` comes here

    def __init__(self, value: str) -> None:
        self._name, self._recorder = value, current()

    def _value(self) -> str:
        if self._recorder is not current():
            raise ValueError("expected a tensor of this network, got one kept from another trace")
        return self._name

    @property
    def shape(self) -> tuple[Any, ...]:
        """Integers, but for the batch size, which can only be multiplied and given to reshape."""
        return current().shape(self._value())

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def dim(self) -> int:
        return self.ndim

    def size(self, dim: int | None = None) -> Any:
        return self.shape if dim is None else self.shape[self._axis(dim)]

    def __add__(self, other: "Operand") -> "Tensor":
        return binary("add", self, other)

    def __radd__(self, other: "Operand") -> "Tensor":
        return binary("add", other, self)

    def __sub__(self, other: "Operand") -> "Tensor":
        return binary("sub", self, other)

    def __rsub__(self, other: "Operand") -> "Tensor":
        return binary("sub", other, self)

    def __mul__(self, other: "Operand") -> "Tensor":
        return binary("mul", self, other)

    def __rmul__(self, other: "Operand") -> "Tensor":
        return binary("mul", other, self)

    def __truediv__(self, other: "Operand") -> "Tensor":
        return binary("div", self, other)

    def __rtruediv__(self, other: "Operand") -> "Tensor":
        return binary("div", other, self)

    def __neg__(self) -> "Tensor":
        return self * -1

    def _no_operator(self, _: object) -> NoReturn:
        raise ValueError("tensors have + - * and /: write x * x for a square, and nn.Linear for @")

    __pow__ = __matmul__ = __rmatmul__ = _no_operator

    def _no_values(self, *_: object, **__: object) -> NoReturn:
        raise ValueError("forward is traced once with no numbers, so it cannot test or read values")

    __bool__ = __float__ = __array__ = __lt__ = __le__ = __gt__ = __ge__ = _no_values

    def __eq__(self, other: object) -> bool:
        """Python's own answer, False, would pass for a mask of zeros in `x * (x == 0)`."""
        if isinstance(other, Tensor | np.ndarray | numbers.Number):
            self._no_values()
        return NotImplemented

    __hash__ = object.__hash__

    def relu(self) -> "Tensor":
        return apply(Activation("relu"), self)

    def sigmoid(self) -> "Tensor":
        return apply(Activation("sigmoid"), self)

    def tanh(self) -> "Tensor":
        return apply(Activation("tanh"), self)

    def sum(self, dim: Axes = (), keepdim: bool = False) -> "Tensor":
        return self._summed(dim, keepdim, mean=False)

    def mean(self, dim: Axes = (), keepdim: bool = False) -> "Tensor":
        return self._summed(dim, keepdim, mean=True)

    def reshape(self, *shape: Any) -> "Tensor":
        sizes = [
            size if isinstance(size, Rows) else _checks.integer("shape", size, -1)
            for size in _unpacked(shape)
        ]
        if 0 in sizes or sizes.count(-1) > 1:
            _checks.refuse("shape", "positive sizes and at most one -1", tuple(sizes))
        own = self.shape
        if own and sizes and isinstance(own[0], Rows) and sizes[0] == own[0]:
            sizes[0] = 0
        elif -1 in sizes and any(isinstance(size, Rows) for size in sizes):
            sizes[sizes.index(-1)] = _per_row(own) // -_per_row(sizes)
        settled = tuple(-1 if isinstance(size, Rows) else size for size in sizes)
        result = apply(movement.Reshape(settled), self)
        if not _keeps_rows_apart(own, result.shape):
            raise ValueError(
                f"expected a shape that keeps the rows of {own} apart, got {result.shape}: "
                "move the batch axis with permute"
            )
        return result

    view = reshape

    def contiguous(self) -> "Tensor":
        return self

    def flatten(self, start_dim: int = 0, end_dim: int = -1) -> "Tensor":
        return apply(movement.Flatten(self._axis(start_dim), self._axis(end_dim)), self)

    def permute(self, *dims: Axes) -> "Tensor":
        return apply(movement.Permute(tuple(map(self._axis, _unpacked(dims)))), self)

    def transpose(self, dim0: int, dim1: int) -> "Tensor":
        a, b = self._axis(dim0), self._axis(dim1)
        return self.permute([{a: b, b: a}.get(axis, axis) for axis in range(self.ndim)])

    def unsqueeze(self, dim: int) -> "Tensor":
        return apply(movement.Unsqueeze(_checks.integer("dim", dim, -8)), self)

    def squeeze(self, dim: int | None = None) -> "Tensor":
        """Without `dim`, drops every axis of size 1. The batch axis always stays."""
        axes = range(self.ndim) if dim is None else [self._axis(dim)]
        dropped = [axis for axis in axes if self.shape[axis] == 1]
        return self[tuple(0 if axis in dropped else slice(None) for axis in range(self.ndim))]

    def chunk(self, chunks: int, dim: int = 0) -> tuple["Tensor", ...]:
        axis = self._row_axis(dim)
        size = self.shape[axis]
        width = -(-size // _checks.integer("chunks", chunks))
        slices = (movement.Slice(axis, start, start + width) for start in range(0, size, width))
        return tuple(apply(each, self) for each in slices)

    def __getitem__(self, key: object) -> "Tensor":
        """Integers, slices, `None` and `...`."""
        parts = key if isinstance(key, tuple) else (key,)
        skipped = self.ndim - sum(part is not None and part is not ... for part in parts)
        if skipped < 0 or sum(part is ... for part in parts) > 1:
            _checks.refuse("index", f"at most {self.ndim} indices and one ...", key)
        result, axis = self, 0
        for part in parts:
            if part is ...:
                axis += skipped
            elif part is None:
                result, axis = result.unsqueeze(axis), axis + 1
            elif isinstance(part, slice):
                result, axis = result._sliced(axis, part), axis + 1
            else:
                index = _checks.integer("index", part, -_checks.LARGEST_INTEGER)
                result = apply(movement.Select(result._row_axis(axis), index), result)
        return result

    def __iter__(self) -> Any:
        return (self[i] for i in range(self.shape[self._row_axis(0)]))

    def __repr__(self) -> str:
        return f"Tensor(shape={self._recorder.shape(self._name)})"

    def _axis(self, dim: object) -> int:
        return axis_of(_checks.integer("dim", dim, -_checks.LARGEST_INTEGER), self.ndim)

    def _row_axis(self, dim: object) -> int:
        """An axis to work along. Rows go to different workers, so it cannot be the batch's."""
        axis = self._axis(dim)
        if isinstance(self.shape[axis], Rows):
            raise ValueError(f"expected an axis within a row, got {dim}, which is the batch axis")
        return axis

    def _sliced(self, axis: int, part: slice) -> "Tensor":
        if part == slice(None):
            return self
        start, stop, step = (
            _checks.optional_integer("slice", each, -_checks.LARGEST_INTEGER)
            for each in (part.start, part.stop, part.step)
        )
        step = 1 if step is None else step
        return apply(movement.Slice(self._row_axis(axis), start, stop, step), self)

    def _summed(self, dim: Axes, keepdim: bool, mean: bool) -> "Tensor":
        axes = tuple(map(self._row_axis, _unpacked((dim,))))
        if not axes:
            _checks.refuse("dim", "axes within a row, since the batch's must stay", dim)
        return apply(Sum(axes, _checks.flag("keepdim", keepdim), mean), self)


Operand = Tensor | ArrayLike


def _unpacked(arguments: tuple[Any, ...]) -> Sequence[Any]:
    return arguments[0] if len(arguments) == 1 and isinstance(arguments[0], Sequence) else arguments


def _per_row(sizes: Sequence[int | Rows]) -> int:
    return math.prod(size.factor if isinstance(size, Rows) else size for size in sizes)


def _keeps_rows_apart(*shapes: Sequence[int | Rows]) -> bool:
    """Whether both shapes can have as many elements before the batch, which may be one factor of
    its axis."""
    places = [
        (_per_row(shape[:axis]), _per_row(shape[: axis + 1]))
        for shape in shapes
        for axis, size in enumerate(shape)
        if isinstance(size, Rows)
    ]
    return all(most % least == 0 for least, _ in places for _, most in places)


def as_tensor(operand: Operand) -> Tensor:
    """Numbers and arrays become constants of the network."""
    if isinstance(operand, Tensor):
        return operand
    values = np.asarray(operand)
    if values.dtype.kind not in "biuf":
        _checks.refuse("operand", "a tensor, a number or an array of numbers", operand)
    return apply(Constant(values.shape, tuple(values.astype(float).ravel().tolist())))


def apply_all(primitive: Primitive, *operands: Operand | None) -> list[Tensor]:
    inputs = [None if operand is None else as_tensor(operand)._value() for operand in operands]
    return [Tensor(value) for value in current().add_node(primitive, inputs)]


def apply(primitive: Primitive, *operands: Operand | None) -> Tensor:
    (result,) = apply_all(primitive, *operands)
    return result


def binary(operator: Operator, a: Operand, b: Operand) -> Tensor:
    return apply(Binary(operator), as_tensor(a), as_tensor(b))
