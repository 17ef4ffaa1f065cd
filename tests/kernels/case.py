"""What a family of kernels writes, in its own file under `cases/`, to meet every check."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

CASES = defaultdict(list)


@dataclass
class Call:
    """One call of a kernel, and what a plain float64 reference says that it writes.

    Float arrays are converted to the type under test, keeping their strides, unless they are named
    in `float64`. An expected array that is not among the arguments is passed full of NaN.
    One array under two names is passed as the same memory.
    `gradients` maps an output to (function, point): it is that scalar function's gradient there.
    `any_size` names the arrays whose first axis no other argument fixes.
    """

    arguments: dict
    expected: dict
    gradients: dict = field(default_factory=dict)
    float64: tuple = ()
    any_size: tuple = ()


def case(kernel, **settings):
    """Register `draw(rng, **settings) -> Call`, which is called with many seeds."""

    def register(draw):
        CASES[kernel].append(lambda rng: draw(rng, **settings))
        return draw

    return register


def rounded(values):
    """Float64 values that float32 holds exactly, so that both types get the same inputs."""
    return np.asarray(values, np.float32).astype(np.float64)


def normal(rng, *shape):
    return rounded(rng.standard_normal(shape))


def positive(rng, *shape):
    return rounded(rng.uniform(0.5, 2, shape))


def between(rng, least, most):
    return int(rng.integers(least, most + 1))


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def coin(rng):
    return pick(rng, False, True)


def maybe(rng, value):
    return pick(rng, None, value)


def width(rng):
    """A length on or beside a multiple of some vector's width."""
    return pick(rng, 1, 2, 3, 4, 6, 8, 15, 16, 17, 24, 32, 33, 48, 64, 70)


def scattered(rng, array):
    """The same values with the axes in any order in memory, perhaps with gaps or reversed."""
    order = rng.permutation(array.ndim)
    steps = [pick(rng, 1, 1, 1, 1, 2, -1) for _ in order]
    base = np.empty([array.shape[axis] * abs(n) for axis, n in zip(order, steps, strict=True)])
    view = base[tuple(slice(None, None, n) for n in steps)].transpose(np.argsort(order))
    view[...] = array
    return view
