"""Moving batch norms' running statistics by what a batch measured."""

from collections.abc import Sequence

from sparkdl.graph import Array, Moments


def update_statistics(weights: Array, places: Sequence[Moments], sums: Array) -> None:
    """`sums` holds each place's count, sums and sums of squares in turn, added over workers."""
    for place in places:
        own, sums = sums[: place.sums.size], sums[place.sums.size :]
        count = own[0]
        if count == 0:
            continue
        mean, squares = own[1:].reshape(2, -1) / count
        variance = (squares - mean * mean).clip(0) * (count / (count - 1))
        momentum = place.momentum or 0.0
        if place.batches is not None:
            weights[place.batches.offset] += 1
            momentum = 1 / float(weights[place.batches.offset])
        for view, measured in ((place.mean, mean), (place.variance, variance)):
            running = weights[view.offset : view.offset + view.size]
            running[...] = running + momentum * (measured - running)
