"""Complex values inside a network, as in rotary embeddings and spectra, as pairs of real ones."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from torch.fx.node import map_aggregate

from sparkdl import ops
from sparkdl.interop.pytorch.operators.table import OPERATORS
from sparkdl.language import Tensor
from sparkdl.language.making import full, full_like, zeros_like

LONGEST = 4096  # Fourier transform. It is a product with a matrix of that size squared


@dataclass(frozen=True)
class Complex:
    real: Any
    imag: Any

    @property
    def shape(self) -> Any:
        return self.real.shape


def _parts(x: Any) -> tuple[Any, Any]:
    if isinstance(x, Tensor):
        return x, zeros_like(x)
    return (x.real, x.imag) if isinstance(x, Complex | complex) else (x, 0)


def _linear(name: str, *args: Any, **keywords: Any) -> Any:
    """For an operator that treats both parts alike. Its integers are sizes and indices."""

    def part(i: int, x: Any) -> Any:
        holds = isinstance(x, Complex) or (isinstance(x, Tensor) and x.dtype == "float")
        return _parts(x)[i] if holds else x

    real, imag = (
        OPERATORS[name](*map_aggregate(args, partial(part, i)), **keywords) for i in (0, 1)
    )
    return list(map(Complex, real, imag)) if isinstance(real, list) else Complex(real, imag)


def _partwise(function: Callable[..., Any], *args: Any, **keywords: Any) -> Complex:
    return Complex(*(function(*each, **keywords) for each in zip(*map(_parts, args), strict=True)))


def _product(function: Callable[..., Any], x: Any, y: Any) -> Complex:
    (a, b), (c, d) = _parts(x), _parts(y)
    if not isinstance(y, Complex | complex):
        return Complex(function(a, c), function(b, c))
    return Complex(function(a, c) - function(b, d), function(a, d) + function(b, c))


def _quotient(x: Any, y: Any) -> Complex:
    c, d = _parts(y)
    return _product(ops.div, _product(ops.mul, x, Complex(c, -d)), c * c + d * d)


def _einsum(equation: str, operands: Sequence[Any], path: object = None) -> Complex:
    if len(operands) != 2:
        raise ValueError("expected two operands, since they are complex")
    return _product(partial(ops.einsum, equation), *operands)


def _polar(length: Any, angle: Tensor) -> Complex:
    return Complex(length * angle.cos(), length * angle.sin())


def _fourier(x: Any, dim: int, size: int, count: int, norm: int, sign: int) -> Complex:
    """`count` values of the transform of length `size`. `norm` is the power of 1 / sqrt(size)."""
    if size > LONGEST:
        raise ValueError(f"expected a transform of at most {LONGEST} values, got {size}")
    real, imag = _parts(x)
    turns = ops.arange(real.shape[real._row_axis(dim)])[:, None] * ops.arange(count) % size
    waves = _polar(size ** (-norm / 2), turns * (sign * 2 * math.pi / size))
    real, imag = real.movedim(dim, -1), imag.movedim(dim, -1)
    if isinstance(x, Complex):
        y = _product(ops.matmul, Complex(real, imag), waves)
    else:
        y = Complex(real @ waves.real, real @ waves.imag)
    return Complex(y.real.movedim(-1, dim), y.imag.movedim(-1, dim))


def _complex_to_complex(x: Any, dims: Sequence[int], norm: int, forward: bool) -> Any:
    for dim in dims:
        x = _fourier(x, dim, x.shape[dim], x.shape[dim], norm, -1 if forward else 1)
    return x


def _real_to_complex(x: Tensor, dims: Sequence[int], norm: int, onesided: bool) -> Any:
    size = x.shape[x._row_axis(dims[-1])]
    y = _fourier(x, dims[-1], size, size // 2 + 1 if onesided else size, norm, -1)
    return _complex_to_complex(y, dims[:-1], norm, True)


def _complex_to_real(x: Complex, dims: Sequence[int], norm: int, size: int) -> Any:
    """Each frequency but the first and the middle one stands for its mirror image too."""
    x, dim = _complex_to_complex(x, dims[:-1], norm, False), dims[-1]
    places = ops.arange(x.shape[dim]).view(-1, *[1] * (x.real.ndim - dim - 1))
    counts = (2 * places <= size).float() + ((places > 0) & (2 * places < size))
    return _fourier(_product(ops.mul, x, counts), dim, size, size, norm, 1).real


def _full_like(x: Any, value: Any) -> Complex:
    return _partwise(partial(full_like, _parts(x)[0], dtype="float"), value)


def _as_real(x: Complex) -> Any:
    return ops.stack([x.real, x.imag], -1)


_LINEAR = (
    "alias clone detach neg view _unsafe_view expand permute transpose.int unsqueeze squeeze.dim "
    "squeeze.dims select.int slice.Tensor split_with_sizes cat flip roll index.Tensor index_select "
    "copy slice_scatter select_scatter index_put sum.dim_IntList mean.dim"
)
ON_COMPLEX: dict[str, Callable[..., Any]] = {
    **{name: partial(_linear, name) for name in _LINEAR.split()},
    **{f"{name}.Tensor": partial(_partwise, getattr(ops, name)) for name in ("add", "sub")},
    **dict.fromkeys(("matmul", "mm", "bmm"), partial(_product, ops.matmul)),
    "mul.Tensor": partial(_product, ops.mul),
    "div.Tensor": _quotient,
    "einsum": _einsum,
    "complex": lambda a, b: Complex(a + zeros_like(b), b + zeros_like(a)),
    "polar": _polar,
    "exp": lambda x: _polar(x.real.exp(), x.imag),
    "abs": lambda x: _as_real(x).norm(2, -1),
    "angle": lambda x: x.imag.atan2(x.real),
    "_conj": lambda x: Complex(x.real, -x.imag),
    "_to_copy": lambda x: Complex(*_parts(x)),
    "full": lambda size, value: _partwise(partial(full, size, dtype="float"), value),
    "full_like": _full_like,
    "zeros_like": lambda x: _full_like(x, 0),
    "ones_like": lambda x: _full_like(x, 1),
    "constant_pad_nd": lambda x, pad, value=0: _partwise(
        lambda x, value: OPERATORS["constant_pad_nd"](x, pad, value), x, value
    ),
    "view_as_complex": lambda x: Complex(x[..., 0], x[..., 1]),
    "view_as_real": _as_real,
    "_fft_r2c": _real_to_complex,
    "_fft_c2c": _complex_to_complex,
    "_fft_c2r": _complex_to_real,
}
