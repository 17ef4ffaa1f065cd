"""ATen's core operators in the tensor language. PyTorch decomposes any that is not listed.

An entry is named as `aten` names it, without ".default", and takes the operator's arguments. Its
result is then cast to the dtype that PyTorch gives it.
"""

import math
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from sparkdl import ops
from sparkdl.graph import Size
from sparkdl.language import Tensor, as_tensor
from sparkdl.language.movement import sliced
from sparkdl.nn import functional

F = TypeVar("F", bound=Callable[..., Any])

OPERATORS: dict[str, Callable[..., Any]] = {}


def aten(*names: str) -> Callable[[F], F]:
    def register(body: F) -> F:
        OPERATORS.update(dict.fromkeys(names, body))
        return body

    return register


def _namesakes(home: object, names: str, overloads: str = "") -> None:
    """Operators that take what our function of the same name takes."""
    for name in names.split():
        variants = [f"{name}.{overload}" for overload in overloads.split()] or [name]
        aten(*variants)(getattr(home, name.partition(".")[0]))


_namesakes(ops, "abs neg sign floor ceil round trunc frac sqrt rsqrt reciprocal exp exp2 expm1")
_namesakes(ops, "log log2 log10 log1p sin cos tan sinh cosh tanh asin acos atan atanh atan2 erf")
_namesakes(ops, "sigmoid relu logit logaddexp xlogy.Tensor maximum minimum nan_to_num floor_divide")
_namesakes(ops, "add sub mul div remainder fmod eq ne lt le gt ge masked_fill", "Tensor Scalar")
_namesakes(ops, "div.Tensor_mode div.Scalar_mode clamp clamp.Tensor where.self isnan isinf")
_namesakes(ops, "pow", "Tensor_Scalar Tensor_Tensor Scalar")
_namesakes(ops, "logical_and logical_or logical_xor logical_not bucketize.Tensor")
_namesakes(ops, "sum sum.dim_IntList mean mean.dim prod prod.dim_int amax amin argmax argmin")
_namesakes(ops, "max max.dim min min.dim any any.dim any.dims all all.dim all.dims logsumexp")
_namesakes(ops, "var std var_mean std_mean", "correction")
_namesakes(ops, "cumsum cumprod sort sort.stable topk median.dim cosine_similarity")
_namesakes(ops, "matmul mm bmm addmm baddbmm dot")
_namesakes(ops, "permute transpose.int unsqueeze squeeze squeeze.dim squeeze.dims select.int flip")
_namesakes(ops, "tril triu diagonal index_select gather scatter.src scatter.value scatter_add")
_namesakes(ops, "full full_like zeros_like ones_like rand randn rand_like randn_like bernoulli")
_namesakes(Tensor, "view expand repeat unfold")
_namesakes(functional, "linear bilinear gelu silu mish softplus hardtanh hardsigmoid hardswish")
_namesakes(functional, "leaky_relu prelu pixel_shuffle one_hot pad")

_RENAMED: dict[str, Any] = {
    **dict.fromkeys(("alias", "clone", "_to_copy", "lift_fresh_copy", "scalar_tensor"), as_tensor),
    "detach": ops.detach,
    "_unsafe_view": ops.reshape,
    "_softmax": lambda x, dim, _: x.softmax(dim),
    "_log_softmax": lambda x, dim, _: x.log_softmax(dim),
    "log_sigmoid": functional.logsigmoid,
    "elu": lambda x, alpha=1.0, scale=1.0: functional.elu(x, alpha) * scale,
    "einsum": lambda equation, operands, path=None: ops.einsum(equation, operands),
    "linalg_vector_norm": lambda x, p=2, dim=None, keepdim=False: x.norm(p, dim, keepdim),
    "_cdist_forward": lambda a, b, p, _: ops.cdist(a, b, p),
    "bitwise_not": lambda x: ~x,
    "constant_pad_nd": lambda x, pad, value=0: functional.pad(x, pad, value=value),
    "roll": lambda x, shifts, dims=(): x.roll(shifts, dims or None),
    "copy": lambda x, source, _=False: as_tensor(source, x.dtype).expand_as(x),
    "empty.memory_format": ops.zeros,
    "empty_strided": lambda size, _: ops.zeros(size),
    "empty_permuted": lambda size, _: ops.zeros(size),
    "repeat_interleave.self_int": lambda x, n, dim=None, **_: x.repeat_interleave(n, dim),
}
OPERATORS |= _RENAMED
for _name in "and", "or", "xor":
    aten(f"bitwise_{_name}.Tensor", f"bitwise_{_name}.Scalar")(getattr(Tensor, f"__{_name}__"))


@aten("hardtanh")
def _hardtanh(x: Tensor, low: float = -1.0, high: float = 1.0) -> Tensor:
    return functional.relu6(x) if (low, high) == (0, 6) else functional.hardtanh(x, low, high)


class RowStarts(NamedTuple):
    """Where each row begins among a batch's flattened values: an `EmbeddingBag`'s offsets."""

    length: int


@aten("arange.start_step")
def _arange(start: Any, end: Any, step: Any = 1) -> Any:
    if isinstance(end, Size) and start == 0 and step != 1:
        return RowStarts(step)
    return ops.arange(start, end, step)


@aten("slice.Tensor")
def _slice(x: Tensor, dim: int = 0, start: Any = None, end: Any = None, step: int = 1) -> Tensor:
    return x[(*[slice(None)] * (dim % x.ndim), slice(start or None, _end(x, dim, end), step))]


def _end(x: Tensor, dim: int, end: Any) -> Any:
    return None if end in (sys.maxsize, x.shape[dim]) else end


@aten("split_with_sizes")
def _split(x: Tensor, sizes: Sequence[int], dim: int = 0) -> list[Tensor | None]:
    ends = np.cumsum(sizes).tolist()
    return [sliced(x, dim, end - n, end) if n else None for n, end in zip(sizes, ends, strict=True)]


@aten("cat")
def _cat(parts: Sequence[Tensor | None], dim: int = 0) -> Any:
    """A tensor with no elements arrives as None."""
    return ops.cat([part for part in parts if part is not None], dim)


@aten("slice_scatter")
def _slice_scatter(
    x: Tensor, part: Tensor, dim: int = 0, start: Any = None, end: Any = None, step: int = 1
) -> Any:
    if part is None or part.shape == x.shape:
        return x if part is None else part
    size = x.shape[dim := x._row_axis(dim)]
    places = range(size)[start:end:step]
    if step > 1:
        return _placed(x, dim, np.array(places), part)
    before = sliced(x, dim, None, places.start) if places.start else None
    return _cat(
        [before, part, sliced(x, dim, places.stop, None) if places.stop < size else None], dim
    )


@aten("select_scatter")
def _select_scatter(x: Tensor, part: Tensor, dim: int, index: int) -> Any:
    return _slice_scatter(x, part.unsqueeze(dim % x.ndim), dim, index, index + 1 or None)


def _placed(x: Tensor, dim: int, index: Any, part: Tensor, accumulate: bool = False) -> Tensor:
    """`x` with the places `index` of one axis set to `part`, or raised by it."""
    places = (as_tensor(index) % x.shape[dim]).view(-1, *[1] * (x.ndim - dim - 1))
    part = part.expand(*x.shape[:dim], places.shape[0], *x.shape[dim + 1 :])
    return (x.scatter_add if accumulate else x.scatter)(dim, places.expand_as(part), part)


@aten("index.Tensor")
def _index(x: Tensor, indices: Sequence[Tensor | None]) -> Tensor:
    return x[tuple(slice(None) if each is None else each for each in indices)]


@aten("index_put")
def _index_put(
    x: Tensor, indices: Sequence[Tensor | None], values: Tensor, accumulate: bool = False
) -> Any:
    given = [(dim, index) for dim, index in enumerate(indices) if index is not None]
    (dim, index), values = given[0], as_tensor(values, x.dtype)
    if len(given) == 1 and index.dtype == "bool":
        rest = x.ndim - dim - index.ndim
        if math.prod(values.shape[: values.ndim - rest]) == 1:
            mask = index[(..., *[None] * rest)]
            return ops.where(mask, x + values if accumulate else values, x)
    elif len(given) == 1 and index.ndim == 1:
        return _placed(x, x._row_axis(dim), index, values, accumulate)
    raise ValueError("expected to assign one value to a mask, or to indices along one axis")
