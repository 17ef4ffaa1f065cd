"""Matrix products, and what is written with them."""

import math
import re
from collections.abc import Sequence

from sparkdl import _checks
from sparkdl.language.conditions import where
from sparkdl.language.making import ones, rand_like
from sparkdl.language.tensor import (
    Operand,
    Tensor,
    apply,
    as_tensor,
    function,
    method,
    operator,
    promoted,
    unpacked,
)
from sparkdl.primitives.product import MatMul


@method
@operator("matmul")
def matmul(input: Operand, other: Operand) -> Tensor:
    """Axes before the last two broadcast. An operand of one axis is a vector."""
    a, b = promoted(input, other, least="int64")
    if not (a.ndim and b.ndim):
        raise ValueError(f"expected operands with axes, got shapes {a.shape} and {b.shape}")
    if a.ndim == 1:
        return matmul(a[None], b).select(-min(b.ndim, 2), 0)
    if b.ndim == 1:
        return matmul(a, b[:, None])[..., 0]
    if a.dtype == "int64" and a.shape[-1] == b.shape[-2]:  # exactly, which floats would not be
        return (a[..., None] * b[..., None, :, :]).sum(-2)
    return apply(MatMul(), a, b)


def _of_rank(name: str, rank: int, input: Operand, other: Operand) -> Tensor:
    a, b = as_tensor(input), as_tensor(other)
    if (a.ndim, b.ndim) != (rank, rank):
        raise ValueError(f"{name}: expected {rank} axes in each, got {a.shape} and {b.shape}")
    return matmul(a, b)


@method
def mm(input: Operand, mat2: Operand) -> Tensor:
    return _of_rank("mm", 2, input, mat2)


@method
def bmm(input: Operand, mat2: Operand) -> Tensor:
    return _of_rank("bmm", 3, input, mat2)


@method
def dot(input: Operand, tensor: Operand) -> Tensor:
    return _of_rank("dot", 1, input, tensor)


@method
def addmm(
    input: Operand, mat1: Operand, mat2: Operand, *, beta: float = 1, alpha: float = 1
) -> Tensor:
    return _added(input, mm(mat1, mat2), beta, alpha)


@method
def baddbmm(
    input: Operand, batch1: Operand, batch2: Operand, *, beta: float = 1, alpha: float = 1
) -> Tensor:
    return _added(input, bmm(batch1, batch2), beta, alpha)


def _added(x: Operand, product: Tensor, beta: float, alpha: float) -> Tensor:
    return product * alpha + as_tensor(x) * beta if beta else product * alpha


@function
def cdist(x1: Operand, x2: Operand, p: float = 2.0) -> Tensor:
    """The distance from each row of `x1` to each row of `x2`."""
    return (as_tensor(x1).unsqueeze(-2) - as_tensor(x2).unsqueeze(-3)).norm(p, -1)


@method
def outer(input: Operand, vec2: Operand) -> Tensor:
    a, b = as_tensor(input), as_tensor(vec2)
    if (a.ndim, b.ndim) != (1, 1):
        raise ValueError(f"outer: expected two vectors, got shapes {a.shape} and {b.shape}")
    return a[:, None] * b


def linear(input: Operand, weight: Operand, bias: Operand | None = None) -> Tensor:
    """input @ weight.T + bias"""
    x, matrix = as_tensor(input), as_tensor(weight, "float")
    offset = None if bias is None else as_tensor(bias)
    if x.ndim > 1 and matrix.ndim == 2 and (offset is None or offset.shape == matrix.shape[:1]):
        return apply(MatMul(), x, matrix.T, offset)
    return x @ matrix.t() if offset is None else x @ matrix.t() + offset


@function
def einsum(equation: str, *operands: Operand | Sequence[Operand]) -> Tensor:
    """Operands are multiplied from left to right, each pair as one matrix product."""
    tensors = promoted(*unpacked(operands))
    terms, result = _parsed(equation, tensors)
    x, names = _without_repeats(tensors[0], terms[0])
    for i in range(1, len(tensors)):
        kept = result + "".join(terms[i + 1 :])
        x, names = _contracted(x, names, *_without_repeats(tensors[i], terms[i]), kept)
    x, names = _summed(x, names, result)
    return _arranged(x, names, result)


def _parsed(equation: str, tensors: Sequence[Tensor]) -> tuple[list[str], str]:
    """A letter for each axis of each operand and of the result. Digits stand for `...`."""
    term = r"[a-zA-Z]*(?:\.\.\.)?[a-zA-Z]*"
    text = "".join(_checks.instance("equation", equation, str, "text").split())
    left, arrow, right = text.partition("->")
    if not re.fullmatch(rf"{term}(?:,{term}){{{len(tensors) - 1}}}(?:->{term})?", text):
        _checks.refuse("equation", f"letters for {len(tensors)} operands, as in 'ij,jk->ik'", text)
    terms = []
    for letters, x in zip(left.split(","), tensors, strict=True):
        spare = max(x.ndim - len(letters.replace("...", "")), 0)
        terms.append(letters.replace("...", "76543210"[8 - spare :]))
        if len(terms[-1]) != x.ndim:
            raise ValueError(f"einsum: expected {letters!r} to name the axes of {x.shape}")
    used = "".join(terms)
    dots = "".join(sorted(set(filter(str.isdigit, used)), reverse=True))
    once = "".join(sorted(name for name in used if name.isalpha() and used.count(name) == 1))
    result = right.replace("...", dots) if arrow else dots + once
    if len(set(result) & set(used)) != len(result):
        _checks.refuse("equation", "a result with letters of the operands, each once", text)
    return terms, result


def _without_repeats(x: Tensor, names: str) -> tuple[Tensor, str]:
    for name in dict.fromkeys(names):
        while names.count(name) > 1:
            x = x.diagonal(dim1=(first := names.index(name)), dim2=names.index(name, first + 1))
            names = names.replace(name, "", 2) + name
    return x, names


def _summed(x: Tensor, names: str, kept: str) -> tuple[Tensor, str]:
    axes = [axis for axis, name in enumerate(names) if name not in kept]
    return x.sum(axes) if axes else x, "".join(name for name in names if name in kept)


def _arranged(x: Tensor, names: str, wanted: str) -> Tensor:
    return x if names == wanted else x.permute([names.index(name) for name in wanted])


def _contracted(a: Tensor, left: str, b: Tensor, right: str, kept: str) -> tuple[Tensor, str]:
    sizes = dict(zip(left, a.shape, strict=True)), dict(zip(right, b.shape, strict=True))
    alike = ""
    for name in filter(right.__contains__, left):
        if sizes[0][name] == sizes[1][name]:
            alike += name
        elif 1 not in (found := (sizes[0][name], sizes[1][name])):
            raise ValueError(f"einsum: expected one size for {name!r}, got {found}")
    (a, left), (b, right) = _summed(a, left, kept + alike), _summed(b, right, kept + alike)
    shared = "".join(name for name in left if name in right and name in kept)
    inner = "".join(name for name in left if name not in kept)
    rows = "".join(name for name in left if name not in right)
    columns = "".join(name for name in right if name not in left)
    a, b = _arranged(a, left, shared + rows + inner), _arranged(b, right, shared + inner + columns)
    first = len(shared)
    a = _joined(_joined(a, first + len(rows), len(inner)), first, len(rows))
    b = _joined(_joined(b, first + len(inner), len(columns)), first, len(inner))
    product = a @ b if inner else a * b
    shape = [sizes[0][name] for name in rows] + [sizes[1][name] for name in columns]
    if (len(rows), len(columns)) != (1, 1):
        product = product.reshape([*product.shape[:first], *shape])
    return product, shared + rows + columns


def _joined(x: Tensor, first: int, count: int) -> Tensor:
    """`count` axes as one."""
    return x if count == 1 else x.flatten(first, first + count - 1) if count else x.unsqueeze(first)


def attention_weights(
    query: Tensor, key: Tensor, mask: Tensor | None, is_causal: bool, scale: float | None
) -> Tensor:
    """softmax(query @ key.T * scale + mask), with zeros for a query that may see no key."""
    scores = query @ key.mT * (1 / math.sqrt(query.shape[-1]) if scale is None else scale)
    if _checks.flag("is_causal", is_causal):
        if mask is not None:
            raise ValueError("expected attn_mask or is_causal, got both")
        return where(ones(scores.shape[-2:], dtype="bool").tril(), scores, -math.inf).softmax(-1)
    if mask is None:
        return scores.softmax(-1)
    bias = where(mask, 0.0, -math.inf) if mask.dtype == "bool" else mask
    blind = bias.detach().amax(-1, keepdim=True) == -math.inf
    return where(blind, 0.0, (scores + where(blind, 0.0, bias)).softmax(-1))


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Operand | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """For (..., length, width) operands. A mask of bools is True where a key may be seen, and one
    of floats is added to the scores. As in PyTorch, `dropout_p` holds in inference too."""
    if enable_gqa:
        key, value = (x.repeat_interleave(query.shape[-3] // x.shape[-3], -3) for x in (key, value))
    mask = None if attn_mask is None else as_tensor(attn_mask)
    weights = attention_weights(query, key, mask, is_causal, scale)
    if p := _checks.number("dropout_p", dropout_p, 0, 1):
        weights = dropped(weights, rand_like(weights), p)
    return weights @ value


def dropped(x: Tensor, noise: Tensor, p: float) -> Tensor:
    """Zero where the uniform `noise` is below `p`, and otherwise x / (1 - p)."""
    return where(noise < p, 0.0, x * (1 / (1 - p) if p < 1 else 0.0))
