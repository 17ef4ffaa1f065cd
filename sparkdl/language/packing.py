"""A batch of padded rows of ids as one run of tokens, for the text encoders.

`tokens` is a named size, as the batch is. So whatever treats each row of a matrix alike, such as a
Linear, a LayerNorm or a Dropout, applies to (tokens, features) and spends nothing on padding.
"""

from dataclasses import dataclass

from sparkdl.language.integers import as_integers
from sparkdl.language.tensor import Tensor, apply, apply_all
from sparkdl.primitives.attention import Attention
from sparkdl.primitives.packing import Pack, PoolTokens, Unpack


@dataclass(frozen=True, eq=False)
class Packed:
    """`ids` and `positions` are (tokens,). After the last row comes some filler, whose id is 1."""

    ids: Tensor
    positions: Tensor
    _padded: Tensor

    def attention(self, q: Tensor, k: Tensor, v: Tensor, dropout_p: float = 0.0) -> Tensor:
        """Within each row, on (tokens, heads, width). Dropout is for training only."""
        return apply(Attention(float(dropout_p)), q, k, v, self._padded)

    def first(self, x: Tensor) -> Tensor:
        """From (tokens, features) to (batch, features), as are `mean` and `max`."""
        return apply(PoolTokens("first"), x, self._padded)

    def mean(self, x: Tensor) -> Tensor:
        return apply(PoolTokens("mean"), x, self._padded)

    def max(self, x: Tensor) -> Tensor:
        return apply(PoolTokens("max"), x, self._padded)

    def padded(self, x: Tensor) -> Tensor:
        """From (tokens, features) to (batch, length, features), with zeros for padding."""
        return apply(Unpack(), x, self._padded)


def pack(ids: Tensor, skipped: int = 0) -> Packed:
    """`ids` is an input of the network, of (batch, length), with 0 for padding at a row's end.
    The id `skipped` has the position -1, and the others close up."""
    if ids._value().node is not None:
        raise ValueError("expected to pack an input of the network, got ids that were computed")
    padded = as_integers(ids)
    packed, positions = apply_all(Pack(skipped), padded)
    return Packed(packed, positions, padded)
