"""A training step in stages, so that weights can arrive and gradients leave while it runs."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from sparkdl.graph import Buffer, Call

Span = tuple[int, int]  # of a parameter, in the gradient buffer


class Stage(NamedTuple):
    """The `calls` read only the first `needed` weights. No call from these on touches the gradient
    or the weights beyond `finished`. Both are places in the gradient buffer."""

    needed: int
    finished: int
    calls: list[Call]


def stages_of(calls: Sequence[Call], spans: Mapping[Buffer, Span]) -> Iterator[Stage]:
    """`spans` has the buffers of the parameters' weights, and those of their gradients."""
    reach = [max((spans[x][1] for x in call.buffers() if x in spans), default=0) for call in calls]
    needed, finished = reach.copy(), reach.copy()
    for i in range(1, len(calls)):
        needed[i] = max(needed[i], needed[i - 1])
        finished[-i - 1] = max(finished[-i - 1], finished[-i])
    steps = zip(needed, finished, calls, strict=True)
    for (before, beyond), group in groupby(steps, lambda step: step[:2]):
        yield Stage(before, beyond, [call for _, _, call in group])
