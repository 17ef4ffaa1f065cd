"""Moving batch norms' running statistics by what a batch measured."""

from collections.abc import Sequence
from dataclasses import dataclass

from sparkdl.engine.layout import Layout
from sparkdl.graph import Array, Graph, Parameter
from sparkdl.primitives.normalization import BatchNorm


@dataclass(frozen=True)
class RunningStatistics:
    """Those of one use of a batch norm."""

    momentum: float | None
    mean: Parameter
    variance: Parameter
    batches: Parameter | None = None

    @property
    def moments(self) -> int:
        """How many numbers a batch measures: a count, sums, and sums of squares."""
        return 1 + 2 * self.mean.size


def running_statistics(graph: Graph) -> list[RunningStatistics]:
    """Those that training moves, in the order in which a plan measures them."""
    parameters: dict[str | None, Parameter] = {each.name: each for each in graph.parameters}
    return [
        RunningStatistics(primitive.momentum, *(parameters[x] for x in node.inputs[3:] if x))
        for node in graph.in_mode(training=True).nodes
        if isinstance(primitive := node.primitive, BatchNorm)
        and node.inputs[3] in parameters
        and not parameters[node.inputs[3]].frozen
    ]


def update_statistics(
    weights: Array, layout: Layout, statistics: Sequence[RunningStatistics], moments: Array
) -> None:
    """`moments` holds those of each of `statistics` in turn, added over the workers."""
    for each in statistics:
        own, moments = moments[: each.moments], moments[each.moments :]
        count = own[0]
        if count == 0:
            continue
        mean, squares = own[1:].reshape(2, -1) / count
        variance = (squares - mean * mean).clip(0) * (count / (count - 1))
        momentum = each.momentum or 0.0
        if each.batches is not None:
            batches = layout.part(weights, each.batches)
            batches += 1
            momentum = 1 / float(batches) if each.momentum is None else momentum
        for parameter, measured in ((each.mean, mean), (each.variance, variance)):
            running = layout.part(weights, parameter)
            running[...] = running + momentum * (measured - running)
