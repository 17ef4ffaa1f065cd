from collections.abc import Sequence

from sparkdl import _checks
from sparkdl.language import Tensor
from sparkdl.language.joining import pad
from sparkdl.nn.module import Module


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
