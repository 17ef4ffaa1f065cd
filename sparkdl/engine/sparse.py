"""A sparse table's gradient as the rows that a batch touched, at a cost that ignores the rest."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sparkdl.graph import Array, Emitter, View
from sparkdl.graph.emitter import Lookup


class Touched(NamedTuple):
    """After a run, the first `used` of `indices` are sorted and distinct, and have `values`."""

    used: View
    indices: View
    values: View


def gather(emit: Emitter, table: View, lookups: Sequence[Lookup]) -> Touched:
    """Emit the sum of every lookup's gradient, with each id replaced by its place among them."""
    most = min(table.shape[0], sum(lookup.ids.size for lookup in lookups) or 1)
    touched = Touched(
        emit.new((1,), dtype=np.int64),
        emit.new((most,), dtype=np.int64),
        emit.new((most, table.shape[1])),
    )
    places = [emit.like(lookup.ids) for lookup in lookups]
    emit.call(
        _number,
        ids=[lookup.ids for lookup in lookups],
        paddings=tuple(lookup.padding for lookup in lookups),
        places=places,
        **touched._asdict(),
    )
    for lookup, own in zip(lookups, places, strict=True):
        lookup.add_to(touched.values, own, None)
    return touched


def _number(
    ids: list[Array],
    paddings: Sequence[int | None],
    places: list[Array],
    used: Array,
    indices: Array,
    values: Array,
) -> None:
    """Padding gets the place -1, which the kernel passes over."""
    real = [each != (-1 if pad is None else pad) for each, pad in zip(ids, paddings, strict=True)]
    kept = [each[mask] for each, mask in zip(ids, real, strict=True)]
    distinct, numbers = np.unique(np.concatenate([indices[:0], *kept]), return_inverse=True)
    for out, mask, own in zip(places, real, kept, strict=True):
        out.fill(-1)
        out[mask], numbers = numbers[: len(own)], numbers[len(own) :]
    used[0] = len(distinct)
    indices[: len(distinct)] = distinct
    values[: len(distinct)] = 0
