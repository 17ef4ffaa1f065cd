"""The rules of matrix products and attention."""

import math

from sparkdl import ops
from sparkdl.interop.reading.rules import reads, table
from sparkdl.interop.reading.values import aligned
from sparkdl.language import Tensor, joining, products
from sparkdl.nn import functional as F

table(MatMul=products.matmul, Einsum=lambda *xs, equation: products.einsum(equation, *xs))


@reads("Gemm")
def _gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    x, weight = a.T if transA else a, b if transB else b.T
    if alpha == beta == 1:
        return F.linear(x, weight, c)
    y = F.linear(x, weight) * alpha
    return y if c is None or beta == 0 else y + c * beta


def _by_head(x: Tensor, heads: int) -> Tensor:
    """As (batch, heads, length, width), which it is already if it has four axes."""
    return x if x.ndim == 4 else x.unflatten(2, (heads, -1)).transpose(1, 2)


@reads("Attention")
def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
    *cache: Tensor | None,
    is_causal: int = 0,
    q_num_heads: int = 0,
    kv_num_heads: int = 0,
    scale: float | None = None,
    softcap: float = 0.0,
    softmax_precision: int = 1,  # which here is the model's
    qk_matmul_output_mode: int = 0,  # of the fourth output, which is refused
) -> Tensor:
    if softcap or any(each is not None for each in cache):
        raise ValueError("softcap, and a cache of keys and values, are not supported")
    q, k, v = _by_head(query, q_num_heads), *(_by_head(x, kv_num_heads) for x in (key, value))
    if mask is not None:
        mask = aligned([q, mask])[1]
        if mask.shape[-1] != k.shape[2]:
            raise ValueError(f"expected a mask of {k.shape[2]} keys, got {mask.shape[-1]}")
        if is_causal:
            seen = ops.ones(q.shape[2], k.shape[2], dtype="bool").tril()
            mask = mask.where(seen, False if mask.dtype == "bool" else -math.inf)
    causal = bool(is_causal) and mask is None
    y = F.scaled_dot_product_attention(q, k, v, mask, 0.0, causal, scale=scale, enable_gqa=True)
    return y if query.ndim == 4 else y.transpose(1, 2).flatten(2)


@reads("RotaryEmbedding")
def _rotary(
    x: Tensor,
    cos: Tensor,
    sin: Tensor,
    positions: Tensor | None = None,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
) -> Tensor:
    y: Tensor = _by_head(x, num_heads)
    width = rotary_embedding_dim or y.shape[-1]
    _, *angles = aligned([y[:, 0], cos, sin] if positions is None else [y[:, 0, :, 0], positions])
    cos, sin = angles if positions is None else (cos[angles[0]], sin[angles[0]])
    cos, sin = cos[:, None], sin[:, None]
    axis = -1 if interleaved else -2
    a, b = y[..., :width].unflatten(-1, (-1, 2) if interleaved else (2, -1)).unbind(axis)
    turned = joining.stack([a * cos - b * sin, a * sin + b * cos], axis).flatten(-2)
    y = turned if width == y.shape[-1] else joining.cat([turned, y[..., width:]], -1)
    return y if x.ndim == 4 else y.transpose(1, 2).flatten(2)
