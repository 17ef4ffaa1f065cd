"""PyTorch's dtypes, sizes and constant tensors as ours."""

from typing import Any

import torch

from sparkdl.graph import BATCH, DType
from sparkdl.interop.pytorch.operators.complex_numbers import Complex
from sparkdl.language import Tensor, as_tensor

_INTEGERS = (torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8)


def dtype_of(dtype: torch.dtype) -> DType:
    if dtype in (torch.float32, torch.float64):
        return "float"
    if dtype in _INTEGERS or dtype == torch.bool:
        return "bool" if dtype == torch.bool else "int64"
    remedy = "; call .float() on the module and the example" * dtype.is_floating_point
    raise ValueError(f"expected float32, float64, integers or bools, got {dtype}{remedy}")


def size_of(size: int | torch.SymInt, batch: set[Any]) -> Any:
    """`batch` has the symbols that stand for the batch size."""
    if isinstance(size, int):
        return size
    expression = size.node.expr
    factor, names = expression.as_coeff_Mul()
    powers = {} if expression.is_number else names.as_powers_dict()
    if not powers.keys() <= batch or not factor.is_Integer:
        known = expression.free_symbols <= batch
        source = "the batch size, other than as a factor" if known else "values"
        raise ValueError(f"a size that depends on {source}")
    result: Any = int(factor)
    for _ in range(sum(powers.values())):
        result *= BATCH
    return result


def wrapped(x: Tensor, dtype: torch.dtype) -> Any:
    """Our integers have 64 bits. One that has fewer in PyTorch overflows here as it does there."""
    if dtype not in _INTEGERS[1:]:
        return x
    limits = torch.iinfo(dtype)
    return (x - limits.min) % 2**limits.bits + limits.min


def ours(value: Any) -> Any:
    """A tensor with no elements becomes None."""
    if not isinstance(value, torch.Tensor):
        return value
    if not value.numel():
        return None
    if value.is_complex():
        return Complex(_constant(value.real), _constant(value.resolve_conj().imag))
    return _constant(value)


def _constant(values: torch.Tensor) -> Tensor:
    """It is kept once for each axis along which it does not change."""
    least = values.detach().cpu()
    for axis in range(values.ndim):
        first = least.narrow(axis, 0, 1)
        least = first if bool((least == first).all()) else least
    kept = as_tensor(least.numpy(), dtype_of(values.dtype))
    return kept if least.shape == values.shape else kept.expand(*values.shape)
