"""From any int64 id to a row of a table."""

from dataclasses import dataclass

import numpy as np

from sparkdl import _checks
from sparkdl.graph import Array, Emitter, Primitive, Type, View

# Saved tables depend on these. No step overflows int64, so ONNX computes the same rows.
PRIME, OTHER_PRIME = 2**31 - 1, 2**31 - 19
FIRST, SECOND, THIRD = 1_327_217_885, 889_516_853, 1_572_067_139


@dataclass(frozen=True)
class Hash(Primitive, name="hash"):
    """To [0, rows). The id `padding` keeps that row, and no other id gets it."""

    rows: int
    padding: int | None
    indices = (0,)

    def infer(self, ids: Type) -> Type:
        _checks.integer("num_embeddings", self.rows, 1 + (self.padding is not None))
        return Type("int64", ids.shape)

    def lower(self, emit: Emitter, ids: View) -> View:
        out = emit.result()
        emit.call(self._hash, out=out, ids=ids)
        return out

    def _hash(self, out: Array, ids: Array) -> None:
        """Two remainders tell ids apart. The square breaks up the patterns of regular ids."""
        mixed = (ids % PRIME * FIRST + ids % OTHER_PRIME * SECOND) % PRIME
        mixed = (mixed * mixed % OTHER_PRIME * THIRD + mixed) % PRIME
        if self.padding is None:
            out[...] = mixed % self.rows
        else:
            others = (mixed % (self.rows - 1) + self.padding + 1) % self.rows
            out[...] = np.where(ids == self.padding, ids, others)
