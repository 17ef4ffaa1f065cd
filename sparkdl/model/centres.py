"""Means that float32 cannot hold closely enough, such as that of times around 1.7e9 seconds.

Such a channel of a `Standardize` has a centre, which is taken from the inputs that it reads while
they are still doubles. The layer's own mean is then only the rest.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from sparkdl.graph import Array, Graph
from sparkdl.model.moves import numbered, spans
from sparkdl.model.state import Centre, Description, State
from sparkdl.primitives.normalization import Standardize

FAR = 2**11  # deviations from zero, past which a mean that is given in float64 becomes a centre

NOWHERE = -1


@dataclass(frozen=True)
class Layer:
    """A `Standardize` that measures, by the names of what it reads and of its statistics."""

    value: str
    mean: str
    deviation: str
    known: str


def layers_of(graph: Graph) -> list[Layer]:
    nodes = (node for node in graph.nodes if isinstance(node.primitive, Standardize))
    return [Layer(*map(str, node.inputs)) for node in nodes]


def reach(graph: Graph) -> dict[str, Array]:
    """For each layer's mean, a row for each channel with the `moves` numbers of what it reads.

    The row is `NOWHERE` for a channel that can have no centre: it reads something that was
    computed, or that anything else reads too.
    """
    numbers, starts = numbered(graph), spans(graph)
    channels: dict[str, list[Array]] = {}
    for layer in layers_of(graph):
        if layer.value in numbers:
            own = numbers[layer.value]
            channels.setdefault(layer.mean, []).append(own.swapaxes(0, 1).reshape(own.shape[1], -1))
    computed = {layer.mean for layer in layers_of(graph) if layer.value not in numbers}
    found = {mean: np.hstack(each) for mean, each in channels.items() if mean not in computed}

    readers = np.zeros(starts[-1].stop + 1, dtype=np.int64)  # the last place is NOWHERE's
    readers[NOWHERE] = 2
    read = [n for node in graph.nodes if not node.primitive.only_moves for n in node.reads]
    for name in (*read, *{*graph.outputs, *(graph.training_outputs or ())}):
        if name in numbers:
            np.add.at(readers, numbers[name].ravel(), 1)
    for each, span in zip(graph.inputs, starts, strict=True):
        readers[span] += each.integer
    return {
        mean: np.where((readers[rows] == 1).all(axis=1, keepdims=True), rows, NOWHERE)
        for mean, rows in found.items()
    }


def of_inputs(description: Description) -> dict[int, Array]:
    """What to take from each input that has a centre, in the shape of its row."""
    if not description.centres:
        return {}
    graph = description.graph
    reached, row = reach(graph), np.zeros(spans(graph)[-1].stop)
    for centre in description.centres:
        places = reached.get(centre.mean)
        if places is None or NOWHERE in (places := places[list(centre.channels)]):
            raise ValueError(f"{centre.mean}: expected a centre only where an input is read alone")
        row[places] = np.array(centre.values)[:, None]
    pairs = enumerate(zip(graph.inputs, spans(graph), strict=True))
    return {i: row[span].reshape(each.shape) for i, (each, span) in pairs if row[span].any()}


def broadcasting(description: Description) -> dict[int, Array]:
    """`of_inputs` without the axes along which nothing changes, to suit images of other sizes."""
    found = of_inputs(description)
    for i, centre in found.items():
        for axis in range(centre.ndim):
            if (centre == (first := centre.take([0], axis))).all():
                found[i] = centre = first
    return found


def with_centres(description: Description, centres: Mapping[str, Array]) -> Description:
    """`centres` replace those of the same means. They have a value for each channel, 0 for none."""
    kept = [each for each in description.centres if each.mean not in centres]
    for mean, values in centres.items():
        if (channels := np.flatnonzero(values)).size:
            kept.append(Centre(mean, tuple(channels.tolist()), tuple(values[channels].tolist())))
    return replace(description, centres=tuple(sorted(kept, key=lambda each: each.mean)))


def whole_means(state: State) -> dict[str, Array]:
    """The means that have a centre, with it, in float64."""
    arrays, means = state.arrays(), {}
    for centre in state.description.centres:
        means[centre.mean] = arrays[centre.mean].astype(np.float64)
        means[centre.mean][list(centre.channels)] += centre.values
    return means


def take_means(state: State, given: Mapping[str, object]) -> None:
    """Sets the layers' means that are among `given`, which must have their shapes.

    The result follows from the means and deviations alone, so that a `state_dict` holds it all.
    """
    arrays, centres = state.arrays(), {}
    names = {each.name: (each.name, *each.aliases) for each in state.graph.parameters}
    for layer in layers_of(state.graph):
        for name in filter(given.__contains__, names[layer.mean]):
            mean = np.asarray(given[name])
            far = np.abs(mean) / FAR > arrays[layer.deviation]
            far &= bool(arrays[layer.known]) and not np.can_cast(mean.dtype, state.layout.dtype)
            if far.any():
                far &= reach(state.graph).get(layer.mean, np.array([[NOWHERE]]))[:, 0] != NOWHERE
            centres[layer.mean] = np.where(far, mean, 0.0)
            arrays[layer.mean][...] = np.where(far, 0, mean)
    state.description = with_centres(state.description, centres)
