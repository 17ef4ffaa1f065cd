from collections.abc import Sequence

from sparkdl import _checks, nn, ops


class Preprocess(nn.Module):
    """From RGB or grey pixels in 0..255 to what the weights were trained on."""

    def __init__(self, mean: Sequence[float], std: Sequence[float], scale: float = 1 / 255) -> None:
        self.rescale = nn.Rescale(scale)
        self.standardize = nn.Standardize(mean, std)

    def forward(self, x: nn.Tensor) -> nn.Tensor:
        if x.ndim != 4 or x.shape[1] not in (1, 3):
            _checks.refuse("input_shape", "(3, height, width) or (1, height, width)", x.shape[1:])
        y: nn.Tensor = self.standardize(self.rescale(ops.cat([x] * 3, 1) if x.shape[1] == 1 else x))
        return y
