"""Penalties on a parameter, which the driver adds to its gradient once a step."""

from dataclasses import dataclass

from sparkdl._checks import number
from sparkdl.optim.description import Description


@dataclass(frozen=True)
class L1L2(Description):
    """Adds `l1 * sign(w) + l2 * w` to the mean gradient.

    That is the gradient of the penalty `l1 * sum(|w|) + l2 / 2 * sum(w ** 2)`.
    """

    l1: float = 0.0
    l2: float = 0.0

    def __post_init__(self) -> None:
        self._check("l1", number, 0)
        self._check("l2", number, 0)
