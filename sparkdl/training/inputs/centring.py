"""Choosing the centres of `model.centres`, from the ranges that the workers saw as they read."""

import warnings
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from sparkdl.data import Field, kinds, ranges
from sparkdl.data.schema import column_type
from sparkdl.exchange import Message
from sparkdl.graph import Array
from sparkdl.model import centres
from sparkdl.model.moves import spans
from sparkdl.model.state import Description, State
from sparkdl.training.inputs.standardizing import unmeasured

_TOLERATED = 2**-13  # of a channel's range, as the error of narrowing
_ROUNDING = 2**-50  # of its values: a range within this is a constant that was computed two ways


def range_fields(state: State, fields: Sequence[Field], schema: pa.Schema) -> tuple[int, ...]:
    """The inputs that lose digits as float32, and on which a layer is yet to be measured."""
    values = [layer.value for layer in unmeasured(state)]
    read = set(values).union(*(node.inputs for node in state.graph.ending_at(*values).nodes))
    return tuple(
        i
        for i, (each, field) in enumerate(zip(state.graph.inputs, fields, strict=False))
        if each.name in read and field.dtype == "float32"
        if not all(_fits_float32(column_type(schema, name)) for name in field.columns)
    )


def needed(state: State, fields: Sequence[Field], replies: Sequence[Message]) -> dict[str, Array]:
    """The middle of each channel that float32 would blur, for the layers that have one."""
    inputs = spans(state.graph)
    seen = ranges.unseen(inputs[-1].stop + 1)  # the last place is NOWHERE's
    for reply in replies:
        for i, theirs in reply.arrays.items():
            own = seen[:, inputs[int(i)]]
            np.maximum(own, theirs, out=own)

    found, blurred = {}, _blurred(seen)
    reached = centres.reach(state.graph)
    for layer in unmeasured(state):
        if (places := reached.get(layer.mean)) is not None:
            blurred[places] = False
            by_channel = seen[:, places].max(axis=2)
            if (far := _blurred(by_channel)).any():
                found[layer.mean] = np.zeros(len(places))
                found[layer.mean][far] = (by_channel[1, far] - by_channel[0, far]) / 2
    for field, span in zip(fields, inputs, strict=False):
        if blurred[span].any():
            place = int(blurred[span].argmax())
            least, greatest, _ = seen[:, span.start + place].tolist()
            warnings.warn(
                f"{field.title}: value {place} of a row runs only from {-least!r} to {greatest!r}, "
                "which float32 blurs. It is centred first only if a Standardize() alone reads it, "
                'with no arithmetic before: subtract its mean, or use dtype="float64"',
                stacklevel=2,
            )
    return found


def beside(state: State, description: Description, weights: Array) -> Description:
    """With the centres that go with a checkpoint's `weights`, to give the model's own means."""
    means = centres.whole_means(state)
    resumed = {p.name: state.layout.part(weights, p) for p in state.graph.parameters}
    return centres.with_centres(description, {name: means[name] - resumed[name] for name in means})


def _blurred(seen: Array) -> Array:
    extent = seen[0] + seen[1]
    return np.asarray((seen[2] > _TOLERATED * extent) & (extent > _ROUNDING * np.abs(seen[1])))


def _fits_float32(kind: pa.DataType) -> bool:
    leaf = kinds.layout(kind)[1]
    wide = pa.types.is_integer(leaf) and leaf.bit_width > 16
    return not (
        wide or pa.types.is_float64(leaf) or pa.types.is_decimal(leaf) or kinds.is_vector(kind)
    )
