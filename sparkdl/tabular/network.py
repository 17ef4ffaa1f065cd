"""The default network for a table: several small perceptrons that train as one."""

import math

import numpy as np

from sparkdl import nn, ops
from sparkdl.language import Tensor, apply
from sparkdl.model.encoding import Encoding
from sparkdl.primitives.ensemble import Ensemble
from sparkdl.tabular.embedding import ColumnEmbedding
from sparkdl.tabular.targets import Output

MEMBERS = 8
WIDTH = 128


class MemberLinear(nn.Module):
    """A Linear for each member, from (members, batch, inputs) to (members, batch, outputs)."""

    def __init__(self, inputs: int, outputs: int, gain: float) -> None:
        deviation = gain / math.sqrt(inputs)
        self.weight = nn.Parameter((MEMBERS, inputs, outputs), nn.init.normal(std=deviation))
        self.bias = nn.Parameter((MEMBERS, 1, outputs), nn.init.normal(std=gain * 0.3))

    def forward(self, x: Tensor) -> Tensor:
        return x @ self.weight + self.bias


class TableNetwork(nn.Module):
    """The mean of perceptrons that share no weights. Each embeds a column in `dim` numbers.

    Each row is held out from one member, as in cross-validation, and in training the output is
    that member's. So the training loss is one on unseen rows, yet the ensemble learns from all.
    """

    def __init__(self, encoding: Encoding, output: Output, dim: int, dropout: float) -> None:
        self.offset, self.scale, self.dropout = output.offset, output.scale, dropout
        self.columns = ColumnEmbedding(encoding, MEMBERS * dim)
        self.hidden = nn.ModuleList(
            [MemberLinear(encoding.parts * dim, WIDTH, 0.5), MemberLinear(WIDTH, WIDTH, 1.0)]
        )
        self.head = MemberLinear(WIDTH, output.offset.size, 0.0)

    def forward(self, x: Tensor) -> Tensor:
        held_out = ((x[:, -1] * MEMBERS).floor() % MEMBERS == np.arange(MEMBERS)[:, None]).float()
        learning = 1 - held_out[..., None]  # (members, batch, 1)
        h = self.columns(x).unflatten(2, (MEMBERS, -1)).permute(2, 0, 1, 3).flatten(2)
        for layer in self.hidden:
            h = layer(h).relu()
            if self.training:
                rate = learning * self.dropout
                h = ops.where(ops.rand_like(h) < rate, 0.0, h * (1 / (1 - rate)))
        y = self.head(h)
        if not self.training:
            return self._scaled(y.mean(0))
        fixed = y.detach()
        result = self._scaled((fixed * (1 - learning)).sum(0))
        # This is zero. It makes the gradient that of standardized labels, whatever their units.
        moving = ((y - fixed) * learning).unflatten(2, self.offset.shape) / self.scale
        return apply(Ensemble(), result, (self._scaled(fixed) + moving).transpose(0, 1))

    def _scaled(self, y: Tensor) -> Tensor:
        outputs: Tensor = y.unflatten(-1, self.offset.shape)
        return outputs * self.scale + self.offset
