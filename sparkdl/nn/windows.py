"""The arguments that convolutions and poolings share."""

from collections.abc import Sequence

from sparkdl import _checks
from sparkdl.language import Tensor
from sparkdl.primitives.window import Pair, Window

Sizes = int | Sequence[int]


def checked_padding(padding: Sizes | str, axes: int = 2) -> Pair | str:
    if isinstance(padding, str):
        same = _checks.choice("padding", padding, ("same", "valid")) == "same"
        return "same" if same else (0,) * axes
    return _checks.integers("padding", padding, axes, minimum=0)


def window(stride: Sizes, padding: Sizes | str, dilation: Sizes = 1) -> Window:
    sides = checked_padding(padding)
    return Window(
        _checks.integers("stride", stride, 2),
        "same" if isinstance(sides, str) else sides * 2,
        _checks.integers("dilation", dilation, 2),
    )


def channels(x: Tensor, declared: int | None, *names: str) -> int:
    """A layer's input channels, for rows whose axes are the channels and then `names`."""
    if x.ndim != 2 + len(names):
        expected = ", ".join(("channels", *names))
        raise ValueError(f"expected rows of ({expected}), got shape {x.shape[1:]}")
    found: int = x.shape[x._row_axis(1)]
    return declared or found
