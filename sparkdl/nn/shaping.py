from collections.abc import Sequence

from sparkdl import _checks
from sparkdl.language import Tensor
from sparkdl.language.joining import pad
from sparkdl.nn.module import Module

__all__ = ["Flatten", "PixelShuffle", "Unflatten", "ZeroPad2d", "pad", "pixel_shuffle"]


def pixel_shuffle(input: Tensor, upscale_factor: int) -> Tensor:
    r = _checks.integer("upscale_factor", upscale_factor)
    if input.ndim < 3 or input.shape[input._row_axis(-3)] % (r * r):
        raise ValueError(
            f"expected images with a multiple of {r * r} channels, got shape {input.shape[1:]}"
        )
    blocks = input.movedim(-3, -1).unflatten(-1, (-1, r, r))  # height, width, channels, r, r
    return blocks.movedim((-3, -2), (-5, -3)).flatten(-4, -3).flatten(-2)


class Flatten(Module):
    """Joins the axes from `start_dim` to `end_dim` into one."""

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        self.start_dim = _checks.integer("start_dim", start_dim, -8)
        self.end_dim = _checks.integer("end_dim", end_dim, -8)

    def forward(self, x: Tensor) -> Tensor:
        return x.flatten(self.start_dim, self.end_dim)


class Unflatten(Module):
    """Splits the axis `dim` into `unflattened_size`, in which one size may be -1."""

    def __init__(self, dim: int, unflattened_size: Sequence[int]) -> None:
        self.dim = _checks.integer("dim", dim, -8)
        sizes = _checks.instance("unflattened_size", unflattened_size, Sequence, "a shape")  # type: ignore[type-abstract]
        self.unflattened_size = tuple(_checks.integer("unflattened_size", n, -1) for n in sizes)

    def forward(self, x: Tensor) -> Tensor:
        return x.unflatten(x._row_axis(self.dim), self.unflattened_size)


class ZeroPad2d(Module):
    """Pads the last two axes by (left, right, top, bottom). A negative amount crops."""

    def __init__(self, padding: int | Sequence[int]) -> None:
        self.padding = _checks.integers("padding", padding, 4, minimum=-_checks.LARGEST_INTEGER)

    def forward(self, x: Tensor) -> Tensor:
        return pad(x, self.padding)


class PixelShuffle(Module):
    """From (channels * r * r, height, width) to (channels, height * r, width * r)."""

    def __init__(self, upscale_factor: int) -> None:
        self.upscale_factor = _checks.integer("upscale_factor", upscale_factor)

    def forward(self, x: Tensor) -> Tensor:
        return pixel_shuffle(x, self.upscale_factor)
