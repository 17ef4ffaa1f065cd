from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sparkdl.graph import Array, Emitter, Primitive, Type, View


@dataclass(frozen=True)
class InBatchCrossEntropy(Primitive):
    """Of the logits `queries @ items.T + bias`, where item i is right for query i, and the other
    items with its id are left out. The second result is each loss's gradient by its logits."""

    indices = (2,)

    def infer(self, queries: Type, items: Type, ids: Type, bias: Type) -> Sequence[Type]:
        return Type("float", ids.shape), Type("float", ids.shape * 2)

    def lower(
        self, emit: Emitter, queries: View, items: View, ids: View, bias: View
    ) -> Sequence[View]:
        loss, logits, numbers = emit.result(), emit.result(1), emit.new(ids.shape)
        operands = {"logits": logits, "ids": numbers, "bias": emit.dense(bias)}
        emit.call(self._number, out=numbers, ids=ids)
        emit.call("matmul", a=queries, b=items.permute((1, 0)), out=logits)
        emit.call("contrastive_loss", **operands, loss=loss, gradient=logits)
        return loss, logits

    def _number(self, out: Array, ids: Array) -> None:
        """The kernel compares floats, which cannot hold the ids themselves."""
        out[...] = np.unique(ids, return_inverse=True)[1]
