"""The default network for a table: several small perceptrons that train as one."""

import math

import numpy as np

from sparkdl import nn, ops
from sparkdl.language import Tensor, apply
from sparkdl.model.encoding import Encoding
from sparkdl.nn import functional as F
from sparkdl.primitives.ensemble import Ensemble
from sparkdl.tabular.embedding import ColumnEmbedding, T
from sparkdl.tabular.targets import Output


class MemberLinear(nn.Module):
    """A Linear for each member, from (members, batch, inputs) to (members, batch, outputs)."""

    def __init__(self, members: int, inputs: int, outputs: int, gain: float = 1.0) -> None:
        deviation = gain / math.sqrt(inputs)
        self.weight = nn.Parameter((members, inputs, outputs), nn.init.normal(std=deviation))
        self.bias = nn.Parameter((members, 1, outputs), nn.init.normal(std=gain * T("bias", 0.3)))

    def forward(self, x: Tensor) -> Tensor:
        return x @ self.weight + self.bias


class TableNetwork(nn.Module):
    """The mean of `members` perceptrons that share no weights.

    Each row is held out from some members, as in cross-validation, and in training the output is
    theirs. So the training loss is one on unseen rows, and yet the ensemble learns from every row.
    """

    def __init__(
        self, encoding: Encoding, output: Output, members: int, dim: int, width: int, dropout: float
    ) -> None:
        self.members, self.offset, self.scale = members, output.offset, output.scale
        self.columns = ColumnEmbedding(encoding, members * dim)
        self.gates = nn.Parameter((members, encoding.parts, 1, 1), nn.init.ones())
        self.first = MemberLinear(members, encoding.parts * dim, width, T("gain1", 1.0))
        self.hidden = nn.ModuleList([MemberLinear(members, width, width) for _ in range(T("depth", 1))])
        self.head = MemberLinear(members, width, output.offset.size, gain=0.0)
        self.dropout = dropout

    def forward(self, x: Tensor) -> Tensor:
        held_out = self._held_out(x[:, -1]) if self.training else None
        h = self.columns(x).unflatten(2, (self.members, -1)).permute(2, 0, 1, 3).flatten(2)
        weight = (self.first.weight.unflatten(1, (self.gates.shape[1], -1)) * self.gates).flatten(1, 2)
        h = self._activated(h @ weight + self.first.bias, held_out)
        for layer in self.hidden:
            h = self._activated(layer(h), held_out)
        y = self.head(h)
        if held_out is None:
            return self._scaled(y.mean(0))
        result = self._scaled((y.detach() * held_out).sum(0) / T("held", 1))
        # The gradient is that of a loss on standardized labels, whatever their units are.
        moving = ((y - y.detach()) * (1 - held_out)).transpose(0, 1).unflatten(2, self.offset.shape)
        return apply(Ensemble(), result, self._scaled(y.detach().transpose(0, 1)) + moving / self.scale)

    def _held_out(self, draws: Tensor) -> Tensor:
        """1 or 0, as (members, batch, 1)."""
        turns = ((draws * self.members).floor() + np.arange(self.members)[:, None]) % self.members
        return (turns < T("held", 1)).float()[..., None]

    def _activated(self, h: Tensor, held_out: Tensor | None) -> Tensor:
        h = getattr(F, T("act", "silu"))(h)
        if held_out is None or not self.dropout:
            return h
        rate = (1 - held_out) * self.dropout
        return ops.where(ops.rand_like(h) < rate, 0.0, h * (1 / (1 - rate)))

    def _scaled(self, y: Tensor) -> Tensor:
        return y.unflatten(-1, self.offset.shape) * self.scale + self.offset
