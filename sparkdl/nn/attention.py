import math
from typing import Any

from sparkdl import _checks
from sparkdl.graph import Size
from sparkdl.language import Operand, Tensor, apply, as_tensor
from sparkdl.language.conditions import where
from sparkdl.language.joining import cat, pad
from sparkdl.language.making import ones
from sparkdl.language.products import attention_weights, linear, scaled_dot_product_attention
from sparkdl.nn import init
from sparkdl.nn.linear import Linear
from sparkdl.nn.parameters import Weighted
from sparkdl.primitives.elementwise import Dropout

__all__ = ["MultiheadAttention", "scaled_dot_product_attention"]


class MultiheadAttention(Weighted):
    """softmax(q @ k.T / sqrt(embed_dim / num_heads) + mask) @ v in each head, then `out_proj`.

    Sequences are (length, batch, features), or (batch, length, features) with `batch_first`.
    Returns the output, and the weights of (batch, queries, keys) if `need_weights`.

    `attn_mask` is (queries, keys) or (batch * num_heads, queries, keys), and `key_padding_mask` is
    (batch, keys). A mask of bools is True where a key is hidden, and one of floats is added to the
    scores. A query that may see no key has weights of zero.
    """

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.embed_dim = _checks.integer("embed_dim", embed_dim)
        self.num_heads = _checks.integer("num_heads", num_heads)
        if embed_dim % num_heads:
            _checks.refuse("num_heads", f"a divisor of embed_dim ({embed_dim})", num_heads)
        self.dropout = _checks.number("dropout", dropout, 0, 1)
        self.bias = _checks.flag("bias", bias)
        self.add_bias_kv = _checks.flag("add_bias_kv", add_bias_kv)
        self.add_zero_attn = _checks.flag("add_zero_attn", add_zero_attn)
        self.kdim = _checks.optional_integer("kdim", kdim)
        self.vdim = _checks.optional_integer("vdim", vdim)
        self.batch_first = _checks.flag("batch_first", batch_first)
        options["bias_init"] = options.get("bias_init") or init.zeros()
        self.out_proj = Linear(embed_dim, embed_dim, bias, **options)

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Operand | None = None,
        need_weights: bool = True,
        attn_mask: Operand | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        q, k, v = self._projected(query, key, value)
        if k.shape[1] != v.shape[1]:
            raise ValueError(f"expected as many values as keys, got {v.shape[1]} and {k.shape[1]}")
        if _checks.flag("is_causal", is_causal) and attn_mask is None:
            attn_mask = ones(q.shape[1], k.shape[1], dtype="bool").triu(1)
        mask = self._mask(attn_mask, key_padding_mask, q.shape[0], q.shape[1], k.shape[1])
        k, v = self._extended(k, "bias_k"), self._extended(v, "bias_v")
        if mask is not None and mask.shape[-1] < k.shape[1]:
            mask = pad(mask, (0, k.shape[1] - mask.shape[-1]))
        q, k, v = (x.unflatten(2, (self.num_heads, -1)).transpose(1, 2) for x in (q, k, v))
        weights = attention_weights(q, k, mask, False, None)
        if self.dropout:
            weights = apply(Dropout(self.dropout), weights)
        output = self.out_proj((weights @ v).transpose(1, 2).flatten(2))
        output = output if self.batch_first else output.transpose(0, 1)
        if not need_weights:
            return output, None
        return output, weights.mean(1) if average_attn_weights else weights

    def _projected(self, query: Tensor, key: Tensor, value: Tensor) -> list[Tensor]:
        """As (batch, length, embed_dim)."""
        size, start = self.embed_dim, init.xavier_uniform()
        widths = {"q": size, "k": self.kdim or size, "v": self.vdim or size}
        packed = None
        if set(widths.values()) == {size}:
            packed = self._parameter("in_proj_weight", (3 * size, size), start)
            weights = list(packed.chunk(3))
        else:
            weights = [
                self._parameter(f"{name}_proj_weight", (size, width), start)
                for name, width in widths.items()
            ]
        bias = self._parameter("in_proj_bias", (3 * size,), init.zeros()) if self.bias else None
        if packed is not None and query is key is value:
            return list(linear(self._batch_first(query), packed, bias).chunk(3, -1))
        biases = [None] * 3 if bias is None else bias.chunk(3)
        return list(map(linear, map(self._batch_first, (query, key, value)), weights, biases))

    def _batch_first(self, x: Tensor) -> Tensor:
        if x.ndim != 3 or isinstance(x.shape[self.batch_first], Size):
            axes = "batch, length" if self.batch_first else "length, batch"
            raise ValueError(
                f"expected ({axes}, features), since batch_first={self.batch_first}, got {x.shape}"
            )
        return x if self.batch_first else x.transpose(0, 1)

    def _extended(self, x: Tensor, name: str) -> Tensor:
        """With the keys or values that `add_bias_kv` and `add_zero_attn` append."""
        if self.add_bias_kv:
            learned = self._parameter(name, (1, 1, self.embed_dim), init.xavier_normal())
            x = cat([x, learned.expand_as(x[:, :1])], 1)
        return pad(x, (0, 0, 0, 1)) if self.add_zero_attn else x

    def _mask(
        self, pairs: Operand | None, padding: Operand | None, batch: Any, queries: int, keys: int
    ) -> Tensor | None:
        """What to add to scores of (batch, heads, queries, keys)."""
        mask = None
        if pairs is not None:
            shapes = (queries, keys), (batch * self.num_heads, queries, keys)
            mask = _additive("attn_mask", pairs, *shapes)
            mask = mask if mask.ndim == 2 else mask.unflatten(0, (batch, self.num_heads))
        if padding is not None:
            hidden = _additive("key_padding_mask", padding, (batch, keys))[:, None, None]
            mask = hidden if mask is None else mask + hidden
        return mask


def _additive(name: str, given: Operand, *shapes: tuple[Any, ...]) -> Tensor:
    mask = as_tensor(given)
    if mask.dtype == "int64" or mask.shape not in shapes:
        raise ValueError(
            f"{name}: expected bools or floats of shape {' or '.join(map(str, shapes))}, "
            f"got {mask.dtype} of shape {mask.shape}"
        )
    return where(mask, -math.inf, 0.0) if mask.dtype == "bool" else mask
