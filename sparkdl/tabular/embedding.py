"""A vector for each number and each category of an encoded row."""

import numpy as np

from sparkdl import nn, ops
from sparkdl.language import Tensor
from sparkdl.language.joining import cat, stack
from sparkdl.model.encoding import Encoding

HIDDEN_NUMBERS, HIDDEN_CATEGORIES = 0.002, 0.01  # the shares that training hides
RAMP = 0.3  # the height of each piece, which sets how fast a number's function may bend

_LARGE_TABLE = 2**18  # weights, from which a step updates only the rows that it read


class ColumnEmbedding(nn.Module):
    """From (batch, encoding.width) to (batch, encoding.parts, dim).

    A number's vector is linear in its distance from the median, plus a piecewise-linear function
    of its rank (Gorishniy, Rubachev and Babenko, 2022), plus a vector for a gap.

    Training hides a few values, so that the network learns what to do with an unseen category, and
    with a gap in a column that had none.
    """

    def __init__(self, encoding: Encoding, dim: int) -> None:
        scales, self.dim = encoding.scales, dim
        self.counts = len(scales), len(encoding.categories)
        self.hiding = np.array([0.0 if scale.gaps else HIDDEN_NUMBERS for scale in scales])
        if scales:
            self.pieces = 30 if len(scales) <= 128 else 14
            self.slope = nn.Parameter((len(scales), 1, dim), nn.init.normal())
            self.shape = nn.Parameter((len(scales), self.pieces + 1, dim))
        if encoding.categories:
            rows = encoding.starts[-1]
            sparse = rows * dim >= _LARGE_TABLE
            self.words = nn.Embedding(rows, dim, sparse=sparse, weight_init=nn.init.normal(std=0.1))

    def forward(self, x: Tensor) -> Tensor:
        numbers, categories = self.counts
        vectors = []
        if numbers:
            vectors.append(self._numbers(x[:, :numbers].T, x[:, numbers : 2 * numbers].T))
        if categories:
            rows = x[:, 2 * numbers : 2 * numbers + categories]
            if self.training:
                unseen = ops.arange(categories).float()
                rows = ops.where(ops.rand_like(rows) < HIDDEN_CATEGORIES, unseen, rows)
            vectors.append(self.words(rows.long()))
        return cat(vectors, 1)

    def _numbers(self, distance: Tensor, rank: Tensor) -> Tensor:
        """Both are (numbers, batch)."""
        gap = distance.isnan()
        if self.training:
            gap = gap | (ops.rand_like(distance) < self.hiding[:, None])
        steps = np.arange(self.pieces)
        ramps = (rank.masked_fill(gap, 0.5)[..., None] * self.pieces - steps).clamp(0, 1)
        ramps = (ramps - (1 - (steps + 0.5) / self.pieces)) * RAMP
        basis = cat([ramps, stack([gap * 2.0, distance.masked_fill(gap, 0.0)], 2)], 2)
        vectors: Tensor = (basis @ cat([self.shape, self.slope], 1)).transpose(0, 1)
        return vectors
