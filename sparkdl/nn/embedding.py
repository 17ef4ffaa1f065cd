"""Layers that take integer ids."""

from dataclasses import replace
from typing import Any, cast

from sparkdl import _checks
from sparkdl.language import Operand, Tensor, apply, as_tensor
from sparkdl.language.indexing import one_hot
from sparkdl.language.integers import as_integers
from sparkdl.nn import init
from sparkdl.nn.module import Module
from sparkdl.nn.parameters import Weighted
from sparkdl.primitives import embedding as lookups
from sparkdl.primitives.hashing import Hash

__all__ = ["Embedding", "EmbeddingBag", "Lengths", "embedding", "one_hot"]


def embedding(input: Operand, weight: Operand, padding_idx: int | None = None) -> Tensor:
    """weight[input]. The row `padding_idx` gets no gradient."""
    table = as_tensor(weight)
    padding = _padding_row(padding_idx, table.shape[0])
    return apply(lookups.Embedding(padding), as_integers(input), table)


def _padding_row(index: int | None, rows: int) -> int | None:
    return None if index is None else _checks.integer("padding_idx", index, -rows, rows - 1) % rows


class _Table(Weighted):
    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None,
        sparse: bool,
        categorical: bool,
        hashed: bool,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.num_embeddings = rows = _checks.integer("num_embeddings", num_embeddings)
        self.embedding_dim = _checks.integer("embedding_dim", embedding_dim)
        self.padding_idx = _padding_row(padding_idx, rows)
        self.sparse = _checks.flag("sparse", sparse)
        self.categorical = _checks.flag("categorical", categorical)
        self.hashed = _checks.flag("hashed", hashed)
        if self.categorical and self.hashed:
            raise ValueError("expected categorical or hashed, not both: a hash needs no vocabulary")

    def _rows(self, ids: Operand) -> Tensor:
        ids = as_integers(ids)
        return apply(Hash(self.num_embeddings, self.padding_idx), ids) if self.hashed else ids

    def _table(self) -> Tensor:
        shape = (self.num_embeddings, self.embedding_dim)
        chosen = self._treatments["weight_"].init or init.normal()
        start = replace(chosen._distribution(shape), zero_row=self.padding_idx)
        return self._parameter("weight", shape, chosen, init=start, sparse=self.sparse)


class Embedding(_Table):
    """y = weight[ids], from (batch, ...) ids to (batch, ..., embedding_dim).

    The row `padding_idx` starts at zero and gets no gradient. With `sparse`, a training step
    sends and updates only the rows that its batch touched. `fit` makes a vocabulary for a column
    of text, and with `categorical` for one of numbers too. `ids` may be an array, for positions.

    With `hashed` there is no vocabulary: any text or 64-bit integer is hashed to one of the rows,
    which other ids may share. The id `padding_idx` keeps its row to itself.
    """

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        *,
        sparse: bool = False,
        categorical: bool = False,
        hashed: bool = False,
        **options: Any,
    ) -> None:
        flags = sparse, categorical, hashed
        super().__init__(num_embeddings, embedding_dim, padding_idx, *flags, **options)

    def forward(self, ids: Operand) -> Tensor:
        primitive = lookups.Embedding(self.padding_idx, self.categorical)
        return apply(primitive, self._rows(ids), self._table())


class EmbeddingBag(_Table):
    """The "sum", "mean" or "max" of weight[ids], from (batch, length) to (batch, embedding_dim).

    Ids equal to `padding_idx` are left out, and a bag with no others gives zeros.
    """

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        *,
        mode: str = "mean",
        sparse: bool = False,
        padding_idx: int | None = None,
        categorical: bool = False,
        hashed: bool = False,
        **options: Any,
    ) -> None:
        flags = sparse, categorical, hashed
        super().__init__(num_embeddings, embedding_dim, padding_idx, *flags, **options)
        self.mode = cast(lookups.Mode, _checks.choice("mode", mode, ("sum", "mean", "max")))

    def forward(self, ids: Tensor) -> Tensor:
        primitive = lookups.EmbeddingBag(self.padding_idx, self.mode, self.categorical)
        return apply(primitive, self._rows(ids), self._table())


class Lengths(Module):
    """The lengths of (batch, length) ids that are padded at the end, as a tensor of (batch,).

    A sequence ends at its last id that is not `padding_idx`.
    """

    def __init__(self, padding_idx: int = 0) -> None:
        self.padding_idx = _checks.integer("padding_idx", padding_idx, 0)

    def forward(self, ids: Tensor) -> Tensor:
        return apply(lookups.Lengths(self.padding_idx), as_integers(ids))
