"""The layers follow the model's mode. The functions drop whenever `training` is True."""

from sparkdl import _checks
from sparkdl.language import Tensor, apply
from sparkdl.language.making import ones_like, rand_like
from sparkdl.language.products import dropped
from sparkdl.nn.module import Module
from sparkdl.primitives import elementwise

__all__ = ["Dropout", "Dropout2d", "dropout", "dropout2d"]


def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    p = _checks.number("p", p, 0, 1)
    return (
        dropped(input, rand_like(input), p) if _checks.flag("training", training) and p else input
    )


def dropout2d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    return input * dropout(_one_a_channel(input), p, training)


def _one_a_channel(x: Tensor) -> Tensor:
    if x.ndim < 3:
        raise ValueError(f"expected rows of (channels, height, width), got shape {x.shape[1:]}")
    return ones_like(x[(..., *[slice(1)] * (x.ndim - 2))], dtype="float")


class Dropout(Module):
    """In training, zeroes each value with probability `p` and divides the rest by 1 - p."""

    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        _checks.flag("inplace", inplace)
        self.p = _checks.number("p", p, 0, 1)

    def forward(self, x: Tensor) -> Tensor:
        return apply(elementwise.Dropout(self.p), x)


class Dropout2d(Dropout):
    """`Dropout` of whole channels, for each row apart."""

    def forward(self, x: Tensor) -> Tensor:
        return x * super().forward(_one_a_channel(x))
