"""Penalties on a parameter, which the driver adds to its gradient once a step."""

from dataclasses import dataclass

from sparkdl._checks import number


@dataclass(frozen=True)
class L1L2:
    """Adds `l1 * sign(w) + l2 * w` to the mean gradient.

    That is the gradient of the penalty `l1 * sum(|w|) + l2 / 2 * sum(w ** 2)`.
    """

    l1: float = 0.0
    l2: float = 0.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "l1", number("L1L2: l1", self.l1, 0))
        object.__setattr__(self, "l2", number("L1L2: l2", self.l2, 0))
