"""Functions in which the values along an axis meet. With no `dim`, that is every axis."""

import builtins
import math
from typing import Any, NamedTuple

from sparkdl import _checks
from sparkdl.graph import Builder, Size
from sparkdl.language.conditions import where
from sparkdl.language.elementwise import maximum, minimum
from sparkdl.language.joining import cat
from sparkdl.language.making import ones_like
from sparkdl.language.movement import listed, pinned, sliced
from sparkdl.language.tensor import Axes, Tensor, apply, as_tensor, function, method, promoted
from sparkdl.primitives.indexing import Gather
from sparkdl.primitives.normalization import Softmax
from sparkdl.primitives.reductions import ArgSort, CumulativeSum, Reduce, Reduction


class Ranked(NamedTuple):
    values: Tensor
    indices: Tensor


def _reduced(kind: Reduction, x: Tensor, dim: Axes | None, keepdim: bool) -> Tensor:
    axes = sorted(map(x._row_axis, listed(() if dim is None else dim)))
    if not axes:
        batched = builtins.any(isinstance(size, Size) for size in x.shape)
        if batched and not Builder.current().rows_may_meet:
            _checks.refuse("dim", "axes within a row, since the batch's must stay", dim)
        axes = list(range(x.ndim))
    return apply(Reduce(kind, tuple(axes), _checks.flag("keepdim", keepdim)), x)


@method
def sum(
    input: Tensor, dim: Axes | None = (), keepdim: bool = False, *, dtype: object = None
) -> Tensor:
    return _reduced("sum", promoted(input.to(dtype=dtype), least="int64")[0], dim, keepdim)


@method
def mean(input: Tensor, dim: Axes | None = (), keepdim: bool = False) -> Tensor:
    return _reduced("mean", as_tensor(input, "float"), dim, keepdim)


@method
def nansum(input: Tensor, dim: Axes | None = (), keepdim: bool = False) -> Tensor:
    return sum(where(input.isnan(), 0, input), dim, keepdim)


@method
def nanmean(input: Tensor, dim: Axes | None = (), keepdim: bool = False) -> Tensor:
    return nansum(input, dim, keepdim) / sum((~input.isnan()).float(), dim, keepdim)


@method
def count_nonzero(input: Tensor, dim: Axes | None = None) -> Tensor:
    return sum(input != 0, dim)


@method
def prod(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """Halves are multiplied until one value is left. With no division, zeros do no harm."""
    if dim is None:
        return prod(input.flatten(), 0)
    x = pinned(promoted(input, least="int64")[0], axis := input._row_axis(dim))
    while (size := x.shape[axis]) > 1:
        pairs = sliced(x, axis, None, size // 2) * sliced(x, axis, size - size // 2, None)
        x = cat([pairs, x.narrow(axis, size // 2, 1)], axis) if size % 2 else pairs
    return (x if _checks.flag("keepdim", keepdim) else x.select(axis, 0)).clone()


@method
def amax(input: Tensor, dim: Axes | None = (), keepdim: bool = False) -> Tensor:
    """Equal maxima share the gradient."""
    return _reduced("max", input, dim, keepdim)


@method
def amin(input: Tensor, dim: Axes | None = (), keepdim: bool = False) -> Tensor:
    """Equal minima share the gradient."""
    return _reduced("min", input, dim, keepdim)


@method
def any(input: Tensor, dim: Axes | None = None, keepdim: bool = False) -> Tensor:
    return amax(as_tensor(input, "bool"), dim, keepdim)


@method
def all(input: Tensor, dim: Axes | None = None, keepdim: bool = False) -> Tensor:
    return amin(as_tensor(input, "bool"), dim, keepdim)


@method
def argmax(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """The place of the first maximum."""
    if dim is None:
        place = argmax(input.flatten(), 0)
        return place.reshape([1] * input.ndim) if keepdim else place
    place = apply(ArgSort(axis := input._row_axis(dim), descending=True, count=1), input)
    return place if _checks.flag("keepdim", keepdim) else place.select(axis, 0)


@method
def argmin(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """The place of the first minimum."""
    return argmax(-input, dim, keepdim)


def _at(x: Tensor, dim: int, places: Tensor, keepdim: bool = True) -> Ranked:
    both = apply(Gather(x._axis(dim)), x, places), places
    return Ranked(*(each if keepdim else each.select(dim, 0) for each in both))


@method
def max(input: Tensor, dim: int | Tensor | None = None, keepdim: bool = False) -> Any:
    """Along `dim` it gives (values, indices), and the first maximum gets the gradient.
    With a second tensor it is `maximum`."""
    if isinstance(dim, Tensor):
        return maximum(input, dim)
    return amax(input) if dim is None else _at(input, dim, argmax(input, dim, True), keepdim)


@method
def min(input: Tensor, dim: int | Tensor | None = None, keepdim: bool = False) -> Any:
    """As `max`."""
    if isinstance(dim, Tensor):
        return minimum(input, dim)
    return amin(input) if dim is None else _at(input, dim, argmin(input, dim, True), keepdim)


@method
def argsort(input: Tensor, dim: int = -1, descending: bool = False, stable: bool = False) -> Tensor:
    """Equal values always keep their order."""
    return apply(ArgSort(input._row_axis(dim), _checks.flag("descending", descending)), input)


@method
def sort(input: Tensor, dim: int = -1, descending: bool = False, stable: bool = False) -> Ranked:
    return _at(input, dim, argsort(input, dim, descending))


@method
def topk(input: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Ranked:
    order = ArgSort(input._row_axis(dim), _checks.flag("largest", largest), _checks.integer("k", k))
    return _at(input, dim, apply(order, input))


@method
def median(input: Tensor, dim: int, keepdim: bool = False) -> Ranked:
    """The lower of two middle values, or NaN if there is one."""
    size = input.shape[axis := input._row_axis(dim)]
    middle = argsort(pinned(input, axis), axis).narrow(axis, (size - 1) // 2, 1)
    nan = input.isnan()
    return _at(input, dim, where(any(nan, axis, True), argmax(nan, axis, True), middle), keepdim)


@method
def cumsum(input: Tensor, dim: int, *, dtype: object = None) -> Tensor:
    return apply(CumulativeSum(input._row_axis(dim)), input.to(dtype=dtype))


@method
def cumprod(input: Tensor, dim: int) -> Tensor:
    """Each round doubles how far back the products reach."""
    x = pinned(promoted(input, least="int64")[0], axis := input._row_axis(dim))
    for reach in (2**i for i in range(int(x.shape[axis] - 1).bit_length())):
        later = sliced(x, axis, reach, None) * sliced(x, axis, None, -reach)
        x = cat([sliced(x, axis, None, reach), later], axis)
    return x.clone()


@method
def softmax(input: Tensor, dim: int, dtype: object = None) -> Tensor:
    return apply(Softmax(input._row_axis(dim), log=False), input)


@method
def log_softmax(input: Tensor, dim: int, dtype: object = None) -> Tensor:
    return apply(Softmax(input._row_axis(dim), log=True), input)


@method
def logsumexp(input: Tensor, dim: Axes, keepdim: bool = False) -> Tensor:
    x = as_tensor(input, "float")
    top = amax(x.detach(), dim, keepdim=True)
    top = where(top.isinf(), 0.0, top)
    total = sum((x - top).exp(), dim, keepdim)
    return total.log() + top.view_as(total)


@method
def var(
    input: Tensor,
    dim: Axes | None = None,
    unbiased: bool = True,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    x = as_tensor(input, "float")
    squares = (x - mean(x, dim, keepdim=True)).square()
    if correction is None:
        correction = _checks.flag("unbiased", unbiased)
    if not correction:
        return mean(squares, dim, keepdim)
    count = sum(ones_like(x), dim, keepdim)  # not from the shape, which may be another in a run
    return sum(squares, dim, keepdim) / (count - correction).relu()


@method
def std(
    input: Tensor,
    dim: Axes | None = None,
    unbiased: bool = True,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    return _power(var(input, dim, unbiased, keepdim, correction=correction), 0.5)


@function
def var_mean(
    input: Tensor,
    dim: Axes | None = None,
    unbiased: bool = True,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> tuple[Tensor, Tensor]:
    return var(input, dim, unbiased, keepdim, correction=correction), mean(input, dim, keepdim)


@function
def std_mean(
    input: Tensor,
    dim: Axes | None = None,
    unbiased: bool = True,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> tuple[Tensor, Tensor]:
    return std(input, dim, unbiased, keepdim, correction=correction), mean(input, dim, keepdim)


def _power(x: Tensor, exponent: float) -> Tensor:
    """With a slope of 0 at 0, where a root's is infinite."""
    if exponent >= 1:
        return x**exponent
    return where(x == 0, 0.0 if exponent > 0 else math.inf, where(x == 0, 1.0, x) ** exponent)


@method
def norm(
    input: Tensor, p: float | str | None = "fro", dim: Axes | None = None, keepdim: bool = False
) -> Tensor:
    """sum(|x| ** p) ** (1 / p), with a gradient of 0 at 0."""
    x = as_tensor(input, "float")
    if p in (math.inf, -math.inf):
        return (amax if p == math.inf else amin)(x.abs(), dim, keepdim)
    order = 2 if p in ("fro", None) else _checks.number("p", p)
    if order == 0:
        return sum((x != 0).float(), dim, keepdim)
    return _power(sum(_power(x if order == 2 else x.abs(), order), dim, keepdim), 1 / order)


def normalize(input: Tensor, p: float = 2.0, dim: Axes = 1, eps: float = 1e-12) -> Tensor:
    """x / max(norm(x), eps)"""
    return input / norm(input, p, dim, keepdim=True).clamp(min=eps)


@function
def cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    """Each norm is at least `eps`. As in PyTorch, that floor does not change a norm's gradient."""
    product = x1 * x2
    back = product._row_axis(dim) - product.ndim

    def unit(x: Tensor) -> Tensor:
        whole = x.ndim >= -back and x.shape[back] == product.shape[back]
        length = norm(x if whole else x.expand_as(product), 2, back, keepdim=True)
        return x / (length + (eps - length.detach()).relu())

    return sum(unit(x1) * unit(x2), dim)
