"""Making tensors, and casting them. `device` is accepted so that PyTorch's code runs as it is."""

import math
from typing import Any

import numpy as np

from sparkdl import _checks
from sparkdl.graph import Builder, DType, Size
from sparkdl.language.movement import sizes_of
from sparkdl.language.recorder import Recorder
from sparkdl.language.tensor import (
    Operand,
    Tensor,
    apply,
    as_tensor,
    dtype_of,
    function,
    method,
    method_named,
    unpacked,
)
from sparkdl.primitives.elementwise import Arange, Detach, Random
from sparkdl.primitives.movement import Expand

# By PyTorch's names. Every float has the model's precision.
DTYPES: dict[str, DType] = {
    **dict.fromkeys(("float", "float32", "float64", "double"), "float"),
    **dict.fromkeys(("long", "int64", "int", "int32"), "int64"),
    "bool": "bool",
}


def dtype_named(dtype: object, default: DType) -> DType:
    if dtype is None:
        return default
    return DTYPES[_checks.choice("dtype", getattr(dtype, "__name__", str(dtype)), DTYPES)]


@function
def finfo(type: object = None) -> "np.finfo[Any]":
    """The limits of the model's floats, such as `min`, `max` and `eps`."""
    return np.finfo(Builder.current().precision)


@method_named("to")
def to(input: Tensor, *targets: object, dtype: object = None, device: object = None) -> Tensor:
    """To a dtype, or to that of another tensor."""
    for target in targets:
        dtype = target.dtype if isinstance(target, Tensor) else dtype if target == "cpu" else target
    return as_tensor(input, dtype_named(dtype, input.dtype))


@method_named("type")
def _type(input: Tensor, dtype: object) -> Tensor:
    return to(input, dtype=dtype)


@method_named("type_as")
def type_as(input: Tensor, other: Tensor) -> Tensor:
    return as_tensor(input, other.dtype)


method_named("float", "double")(lambda input: as_tensor(input, "float"))
method_named("long", "int")(lambda input: as_tensor(input, "int64"))
method_named("bool")(lambda input: as_tensor(input, "bool"))


@method
def detach(input: Tensor) -> Tensor:
    """The same values, through which no gradient passes."""
    return apply(Detach(), input)


@function
def tensor(data: Operand, *, dtype: object = None, device: object = None) -> Tensor:
    return as_tensor(data, dtype_named(dtype, dtype_of(data))).clone()


@function
def from_numpy(ndarray: Operand) -> Tensor:
    return tensor(ndarray)


@function
def arange(
    start: Any, end: Any = None, step: Any = 1, *, dtype: object = None, device: object = None
) -> Tensor:
    start, end = (0, start) if end is None else (start, end)
    whole = all(dtype_of(each) == "int64" for each in (start, end, step))
    wanted = dtype_named(dtype, "int64" if whole else "float")
    if isinstance(end, Size) and (start, step) == (0, 1):
        return as_tensor(apply(Arange(*sizes_of("end", (end,)))), wanted)
    count = math.ceil((end - start) / step) if _checks.number("step", step) else 0
    if not 0 < count <= 2**24:
        _checks.refuse("arange", "a range of 1 to 2**24 values", (start, end, step))
    return as_tensor(start + np.arange(count) * step, wanted)


@function
def linspace(
    start: float, end: float, steps: int, *, dtype: object = None, device: object = None
) -> Tensor:
    values = np.linspace(start, end, _checks.integer("steps", steps, maximum=2**24))
    return as_tensor(values, dtype_named(dtype, "float"))


@function
def eye(n: Any, m: Any = None, *, dtype: object = None, device: object = None) -> Tensor:
    same = arange(n, dtype="float")[:, None] == arange(n if m is None else m, dtype="float")
    return as_tensor(same, dtype_named(dtype, "float"))


@function
def tril_indices(row: int, col: int, offset: int = 0, *, device: object = None) -> Tensor:
    return as_tensor(np.array(np.tril_indices(row, offset, col)))


@function
def triu_indices(row: int, col: int, offset: int = 0, *, device: object = None) -> Tensor:
    return as_tensor(np.array(np.triu_indices(row, offset, col)))


@function
def meshgrid(*tensors: Any, indexing: str = "ij") -> tuple[Tensor, ...]:
    axes = unpacked(tensors)
    shape = [len(each) for each in axes]
    grids = [x.view(-1, *[1] * (len(axes) - i)).expand(shape) for i, x in enumerate(axes, 1)]
    swap = _checks.choice("indexing", indexing, ("ij", "xy")) == "xy" and len(axes) > 1
    return tuple(grid.transpose(0, 1) if swap else grid for grid in grids)


@function
def full(size: Any, fill_value: Operand, *, dtype: object = None, device: object = None) -> Tensor:
    return apply(Expand(sizes_of("size", (size,))), tensor(fill_value, dtype=dtype))


@function
def zeros(*size: Any, dtype: object = None, device: object = None) -> Tensor:
    return full(sizes_of("size", size), 0.0, dtype=dtype)


@function
def ones(*size: Any, dtype: object = None, device: object = None) -> Tensor:
    return full(sizes_of("size", size), 1.0, dtype=dtype)


@method_named("new_zeros")
def new_zeros(input: Tensor, *size: Any, dtype: object = None, device: object = None) -> Tensor:
    return zeros(*size, dtype=dtype or input.dtype)


@method_named("new_ones")
def new_ones(input: Tensor, *size: Any, dtype: object = None, device: object = None) -> Tensor:
    return ones(*size, dtype=dtype or input.dtype)


@method_named("new_full")
def new_full(
    input: Tensor, size: Any, fill_value: Operand, *, dtype: object = None, device: object = None
) -> Tensor:
    return full(size, fill_value, dtype=dtype or input.dtype)


@method_named("new_tensor")
def new_tensor(
    input: Tensor, data: Operand, *, dtype: object = None, device: object = None
) -> Tensor:
    return tensor(data, dtype=dtype or input.dtype)


@function
def full_like(
    input: Tensor, fill_value: Operand, *, dtype: object = None, device: object = None
) -> Tensor:
    return apply(Expand(()), tensor(fill_value, dtype=dtype or dtype_of(input)), input)


@function
def zeros_like(input: Tensor, *, dtype: object = None, device: object = None) -> Tensor:
    return full_like(input, 0, dtype=dtype)


@function
def ones_like(input: Tensor, *, dtype: object = None, device: object = None) -> Tensor:
    return full_like(input, 1, dtype=dtype)


@function
def rand_like(input: Tensor) -> Tensor:
    """Uniform in [0, 1). The numbers are new at each run, and follow from the seed."""
    if not isinstance(Builder.current(), Recorder):
        raise ValueError(
            "expected random tensors inside forward or a loss: for values that are drawn once, "
            "use NumPy"
        )
    return apply(Random(), input)


@function
def randn_like(input: Tensor) -> Tensor:
    """Standard normal, by Box and Muller's method."""
    radius = (-2 * (1 - rand_like(input)).log()).sqrt()
    return radius * (2 * math.pi * rand_like(input)).cos()


@function
def rand(*size: Any, dtype: object = None, device: object = None) -> Tensor:
    return rand_like(zeros(*size))


@function
def randn(*size: Any, dtype: object = None, device: object = None) -> Tensor:
    return randn_like(zeros(*size))


@method
def bernoulli(input: Tensor) -> Tensor:
    """1 with the probability `input`, and otherwise 0."""
    return as_tensor(rand_like(input) < input, "float")
