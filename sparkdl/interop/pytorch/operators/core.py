"""Arithmetic, reductions, products and movement."""

import math
import sys
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from sparkdl import ops
from sparkdl.graph import Size
from sparkdl.interop.pytorch.operators.table import OPERATORS, aten, namesakes
from sparkdl.language import Tensor, as_tensor
from sparkdl.language.indexing import bucketize
from sparkdl.language.making import zeros
from sparkdl.language.movement import sliced
from sparkdl.language.products import cdist, einsum
from sparkdl.nn import functional

namesakes(ops, "abs neg sign floor ceil round trunc frac sqrt rsqrt reciprocal exp exp2 expm1")
namesakes(ops, "log log2 log10 log1p sin cos tan sinh cosh tanh asin acos atan atanh atan2 erf")
namesakes(ops, "sigmoid relu logit logaddexp xlogy.Tensor maximum minimum floor_divide")
namesakes(ops, "add.Tensor sub.Tensor")
namesakes(ops, "mul div remainder fmod eq ne lt le gt ge masked_fill", "Tensor Scalar")
namesakes(ops, "div.Tensor_mode div.Scalar_mode clamp clamp.Tensor where.self isnan isinf")
namesakes(ops, "pow", "Tensor_Scalar Tensor_Tensor Scalar")
namesakes(ops, "logical_and logical_or logical_xor logical_not")
namesakes(ops, "sum sum.dim_IntList mean mean.dim prod prod.dim_int amax amin argmax argmin")
namesakes(ops, "max max.dim min min.dim any any.dim any.dims all all.dim all.dims logsumexp")
namesakes(ops, "var std var_mean std_mean", "correction")
namesakes(ops, "cumsum cumprod sort sort.stable topk median.dim cosine_similarity")
namesakes(ops, "matmul mm bmm addmm baddbmm dot")
namesakes(ops, "permute transpose.int unsqueeze squeeze squeeze.dim squeeze.dims select.int flip")
namesakes(ops, "tril triu diagonal index_select")
namesakes(ops, "full full_like zeros_like ones_like")
namesakes(Tensor, "view expand repeat unfold")
namesakes(functional, "linear bilinear gelu silu mish softplus hardsigmoid hardswish")
namesakes(functional, "leaky_relu prelu pixel_shuffle one_hot pad")

OPERATORS |= {
    **dict.fromkeys(("alias", "clone", "_to_copy", "scalar_tensor"), as_tensor),
    "detach": ops.detach,
    "_unsafe_view": ops.reshape,
    "_softmax": lambda x, dim, _: x.softmax(dim),
    "_log_softmax": lambda x, dim, _: x.log_softmax(dim),
    "log_sigmoid": functional.logsigmoid,
    "elu": lambda x, alpha=1, scale=1, rate=1: (
        functional.elu(x * rate, alpha * rate) * (scale / rate)
    ),
    "nan_to_num": lambda x, nan=None, *infinite: x.nan_to_num(nan or 0.0, *infinite),
    "gather": lambda x, dim, index, sparse_grad=False: x.gather(dim, index),
    "bucketize.Tensor": lambda *given, out_int32=False, right=False: bucketize(*given, right=right),
    "add.Scalar": lambda x, other, alpha=1: x + other * alpha,
    "sub.Scalar": lambda x, other, alpha=1: x - other * alpha,
    "round.decimals": lambda x, decimals: (x * 10.0**decimals).round() / 10.0**decimals,
    "remainder.Scalar_Tensor": ops.remainder,
    "hypot": lambda a, b: (a * a + b * b).sqrt(),
    "acosh": lambda x: (x + (x - 1).sqrt() * (x + 1).sqrt()).log(),
    "fmax": lambda a, b: a.where((a >= b) | b.isnan(), b),
    "fmin": lambda a, b: a.where((a <= b) | b.isnan(), b),
    "einsum": lambda equation, operands, path=None: einsum(equation, operands),
    "linalg_vector_norm": lambda x, p=2, dim=None, keepdim=False: x.norm(p, dim, keepdim),
    "_cdist_forward": lambda a, b, p, _: cdist(a, b, p),
    "bitwise_not": lambda x: ~x,
    "constant_pad_nd": lambda x, pad, value=0: functional.pad(x, pad, value=value),
    "roll": lambda x, shifts, dims=(): x.roll(shifts, dims or None),
    "empty.memory_format": zeros,
    "empty_strided": lambda size, _: zeros(size),
    "empty_permuted": lambda size, _: zeros(size),
    "repeat_interleave.self_int": lambda x, n, dim=None, **_: x.repeat_interleave(n, dim),
}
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
    size = x.shape[dim := dim % x.ndim]
    start, end = start or None, None if end in (sys.maxsize, size) else end
    bounds = [each for each in (start, end) if each is not None]
    if bounds and step == 1 and all(isinstance(each, Size) for each in (size, *bounds)):
        # Batches that were joined are taken apart again.
        unit = Size(size.names, math.gcd(*(each.factor for each in (size, *bounds))))
        batches = x.unflatten(dim, (-1, unit))
        return sliced(batches, dim, start and start // unit, end and end // unit).flatten(
            dim, dim + 1
        )
    return x[(*[slice(None)] * dim, slice(start, end, step))]


@aten("split_with_sizes")
def _split(x: Tensor, sizes: Sequence[Any], dim: int = 0) -> list[Tensor | None]:
    spans = pairwise(accumulate(sizes, initial=0))
    return [None if start == end else _slice(x, dim, start, end) for start, end in spans]


@aten("cat")
def joined(parts: Sequence[Tensor | None], dim: int = 0) -> Any:
    """A tensor with no elements arrives as None. Whole batches can be joined, as their rows stay
    apart."""
    given = [part for part in parts if part is not None]
    dim %= given[0].ndim
    if isinstance(given[0].shape[dim], Size) and len({part.shape for part in given}) == 1:
        return ops.stack(given, dim).flatten(dim, dim + 1)
    return ops.cat(given, dim)


@aten("index.Tensor")
def _index(x: Tensor, indices: Sequence[Tensor | None]) -> Tensor:
    return x[tuple(slice(None) if each is None else each for each in indices)]


@aten("asinh")
def _asinh(x: Tensor) -> Any:
    sign = ops.where(x < 0, -1.0, 1.0)
    return sign * (sign * x + x * (x / (1 + (1 + x * x).sqrt()))).log1p()
