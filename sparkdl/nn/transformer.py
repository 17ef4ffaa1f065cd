"""The encoder and the decoder of "Attention Is All You Need". Masks are `MultiheadAttention`'s."""

import copy
from collections.abc import Callable
from typing import Any

from sparkdl import _checks
from sparkdl.language import Operand, Tensor
from sparkdl.nn.activations import gelu, relu
from sparkdl.nn.attention import MultiheadAttention
from sparkdl.nn.containers import ModuleList
from sparkdl.nn.dropout import Dropout
from sparkdl.nn.layer_norm import LayerNorm
from sparkdl.nn.linear import Linear
from sparkdl.nn.module import Module

__all__ = [
    "TransformerDecoder",
    "TransformerDecoderLayer",
    "TransformerEncoder",
    "TransformerEncoderLayer",
]

_Block = Callable[[Tensor], Tensor]
_ACTIVATIONS: dict[str, _Block] = {"relu": relu, "gelu": gelu}


class _Layer(Module):
    _sees_memory = False

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str | _Block = "relu",
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
    ) -> None:
        if _checks.integer("d_model", d_model) % _checks.integer("nhead", nhead):
            _checks.refuse("nhead", f"a divisor of d_model ({d_model})", nhead)
        _checks.integer("dim_feedforward", dim_feedforward)
        _checks.number("layer_norm_eps", layer_norm_eps, 0)
        self.self_attn = MultiheadAttention(d_model, nhead, dropout, bias, batch_first=batch_first)
        if self._sees_memory:
            self.multihead_attn = copy.deepcopy(self.self_attn)
        self.linear1 = Linear(d_model, dim_feedforward, bias)
        self.dropout = Dropout(dropout)
        self.linear2 = Linear(dim_feedforward, d_model, bias)
        self.norm_first = _checks.flag("norm_first", norm_first)
        self.norm1 = LayerNorm(d_model, layer_norm_eps, bias=bias)
        self.norm2 = copy.deepcopy(self.norm1)
        if self._sees_memory:
            self.norm3 = copy.deepcopy(self.norm1)
        if not callable(activation):
            _checks.choice("activation", activation, _ACTIVATIONS)
        self.activation = activation

    def _residual(self, x: Tensor, norm: Module, block: _Block) -> Any:
        if self.norm_first:
            return x + self.dropout(block(norm(x)))
        return norm(x + self.dropout(block(x)))

    def _feed_forward(self, x: Tensor) -> Any:
        activation = self.activation if callable(self.activation) else _ACTIVATIONS[self.activation]
        return self.linear2(self.dropout(activation(self.linear1(x))))


def _attending(
    attention: Module,
    memory: Tensor | None,
    mask: Operand | None,
    padding: Operand | None,
    is_causal: bool,
) -> _Block:
    def block(x: Tensor) -> Any:
        seen = x if memory is None else memory
        return attention(x, seen, seen, padding, False, mask, is_causal=is_causal)[0]

    return block


class TransformerEncoderLayer(_Layer):
    """Self-attention, then two linear layers. Each block is added to its input, with a layer norm
    after the sum, or before the block if `norm_first`."""

    def forward(
        self,
        src: Tensor,
        src_mask: Operand | None = None,
        src_key_padding_mask: Operand | None = None,
        is_causal: bool = False,
    ) -> Any:
        own = _attending(self.self_attn, None, src_mask, src_key_padding_mask, is_causal)
        return self._residual(self._residual(src, self.norm1, own), self.norm2, self._feed_forward)


class TransformerDecoderLayer(_Layer):
    """`TransformerEncoderLayer` with attention to `memory` between its two blocks."""

    _sees_memory = True

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Operand | None = None,
        memory_mask: Operand | None = None,
        tgt_key_padding_mask: Operand | None = None,
        memory_key_padding_mask: Operand | None = None,
        tgt_is_causal: bool = False,
        memory_is_causal: bool = False,
    ) -> Any:
        own = _attending(self.self_attn, None, tgt_mask, tgt_key_padding_mask, tgt_is_causal)
        other = _attending(
            self.multihead_attn, memory, memory_mask, memory_key_padding_mask, memory_is_causal
        )
        x = self._residual(self._residual(tgt, self.norm1, own), self.norm2, other)
        return self._residual(x, self.norm3, self._feed_forward)


class _Stack(Module):
    def __init__(self, name: str, layer: Module, num_layers: int, norm: Module | None) -> None:
        _checks.instance(name, layer, Module, "an nn.Module")
        count = _checks.integer("num_layers", num_layers, maximum=1024)
        self.layers = ModuleList(copy.deepcopy(layer) for _ in range(count))
        self.num_layers = count
        self.norm = None if norm is None else _checks.instance("norm", norm, Module, "an nn.Module")

    def _through(self, x: Tensor, *inputs: Tensor, **masks: object) -> Any:
        for layer in self.layers:
            x = layer(x, *inputs, **masks)
        return x if self.norm is None else self.norm(x)


class TransformerEncoder(_Stack):
    """`num_layers` copies of a layer, each with weights of its own, and then `norm`.

    `enable_nested_tensor` and `mask_check` choose among PyTorch's kernels, and are ignored.
    """

    def __init__(
        self,
        encoder_layer: Module,
        num_layers: int,
        norm: Module | None = None,
        enable_nested_tensor: bool = True,
        mask_check: bool = True,
    ) -> None:
        super().__init__("encoder_layer", encoder_layer, num_layers, norm)

    def forward(
        self,
        src: Tensor,
        mask: Operand | None = None,
        src_key_padding_mask: Operand | None = None,
        is_causal: bool | None = None,
    ) -> Any:
        return self._through(
            src, src_mask=mask, src_key_padding_mask=src_key_padding_mask, is_causal=bool(is_causal)
        )


class TransformerDecoder(_Stack):
    """`num_layers` copies of a layer, each with weights of its own, and then `norm`."""

    def __init__(self, decoder_layer: Module, num_layers: int, norm: Module | None = None) -> None:
        super().__init__("decoder_layer", decoder_layer, num_layers, norm)

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Operand | None = None,
        memory_mask: Operand | None = None,
        tgt_key_padding_mask: Operand | None = None,
        memory_key_padding_mask: Operand | None = None,
        tgt_is_causal: bool | None = None,
        memory_is_causal: bool = False,
    ) -> Any:
        return self._through(
            tgt,
            memory,
            tgt_mask=tgt_mask,
            memory_mask=memory_mask,
            tgt_key_padding_mask=tgt_key_padding_mask,
            memory_key_padding_mask=memory_key_padding_mask,
            tgt_is_causal=bool(tgt_is_causal),
            memory_is_causal=memory_is_causal,
        )
